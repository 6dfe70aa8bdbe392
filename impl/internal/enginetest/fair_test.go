package enginetest

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

func (f *fixture) setFair(fair bool) {
	f.t.Helper()
	f.setQueue(func(s *impl.QueueSettings) { s.Fair = fair })
}

// wantTurns claims one job at a time.
func (f *fixture) wantTurns(numbers ...int) {
	f.t.Helper()
	var jobs []*impl.RawJob
	for range numbers {
		jobs = append(jobs, f.claim(1)...)
	}
	wantEqual(f, "turns", numbersOf(jobs), numbers)
}

func TestKeysTakeTurns(t *testing.T) {
	f := stillFixture(t)
	f.must(f.UpdateQueue(f.ctx, "beside", func(s *impl.QueueSettings) { s.Fair = true }))
	f.enqueue(inQueue("beside", numbered(1, "b")), inQueue("beside", numbered(2, "b")), inQueue("beside", numbered(3, "z")))
	f.claimFrom("beside", 1)
	f.enqueue(slices.Concat(numberedRange(1, 300, "a"), numberedRange(301, 303, "b"), numberedRange(304, 305, ""))...)
	f.setFair(true)
	f.wantTurns(1, 301, 304, 2)
	f.enqueue(numbered(306, "c"))
	f.wantTurns(302, 305, 3, 306, 303, 4, 5)
	f.wantClaim(counting(6, 300)...)
	f.wantDrained(1)
	wantEqual(f, "claimed beside", numbersOf(f.claimFrom("beside", 1)), []int{3})
}

func TestAFullKeyKeepsItsTurn(t *testing.T) {
	f := stillFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Fair, s.MaxRunningPerKey = true, 1 })
	f.enqueue(slices.Concat(numberedRange(1, 2, "a"), numberedRange(3, 9, ""))...)
	first := f.wantNext(1)
	f.wantTurns(3, 4, 5)
	f.complete(first...)
	f.wantTurns(2, 6)
}

func TestTurnsOutlastPlainClaimsAndPrunes(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	for n := 1; n <= 9; n++ {
		f.enqueue(numbered(n, []string{"a", "b", "c"}[(n-1)/3]))
	}
	f.complete(f.wantNext(1, 4)...)
	f.setFair(false)
	f.complete(f.wantNext(2, 3, 5)...)
	f.turnRing()
	f.setFair(true)
	f.wantTurns(7, 6, 8, 9)
	f.wantClaim()
}

func TestAnOldBacklogSharesClaimsWithOtherPriorities(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	for n := 1; n <= 9; n++ {
		f.enqueue(atPriority(3, numbered(n, "a")))
	}
	f.enqueue(numberedRange(11, 19, "b")...)
	f.wantTurns(11, 12)
	f.passTime(time.Minute)
	f.wantTurns(1, 13, 2, 14)
	f.passTime(time.Hour)
	f.enqueue(atPriority(1, numbered(21, "c")), atPriority(1, numbered(22, "c")), atPriority(4, numbered(31, "d")))
	f.wantTurns(21, 3, 15, 22, 4)
}

func TestASmallKeyIsFoundBehindALongBacklog(t *testing.T) {
	f := stillFixture(t).alone()
	f.setFair(true)
	f.enqueue(numberedRange(1, 130_000, "big")...)
	f.enqueue(numbered(0, "small"))
	f.wantTurns(1, 0, 2) // the first claim indexes only a part
	f.enqueue(numbered(-1, "small"))
	if rows := f.rowsRead(func() { f.wantTurns(3, -1, 4) }); rows > 500 {
		t.Errorf("three claims read %d rows", rows)
	}
	wantEqual(f, "jobs pulled", f.pulled(), 2)
}

func (f *fixture) pulled() int {
	f.t.Helper()
	return queryOne[int](f, `SELECT count(*) FROM braid.done_entries WHERE outcome = 'moved'`)
}

// crowd is the fewest keys that are served in sweeps.
const crowd = 256

// wantWaitsUnder checks that no key waited for that many other jobs, at first or between two turns.
func (f *fixture) wantWaitsUnder(bound int, jobs []*impl.RawJob) {
	f.t.Helper()
	last := map[string]int{}
	for i, job := range jobs {
		if wait := i - last[job.Key]; wait >= bound {
			f.t.Fatalf("key %q waited for %d jobs", job.Key, wait)
		}
		last[job.Key] = i + 1
	}
}

func TestACrowdIsServedAsItLiesButPassesNoKeyOver(t *testing.T) {
	f := stillFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Fair, s.MaxRunningPerKey = true, 3 })
	const dealt = 14 * crowd
	jobs := acrossKeys(1, dealt, crowd)
	for i := 0; i < dealt; i += 2 * crowd { // exact turns would undo this, by pulling
		jobs[i+crowd-1].Key, jobs[i+crowd].Key = jobs[i+crowd].Key, jobs[i+crowd-1].Key
	}
	f.enqueue(append(jobs, numberedRange(dealt+1, dealt+3, "late")...)...)
	all := f.consume("q", 51)
	f.wantKeyOrder(all, dealt+3)
	f.wantWaitsUnder(5*crowd, all)
	wantEqual(f, "jobs pulled", f.pulled(), 3)
	first := slices.IndexFunc(all, func(j *impl.RawJob) bool { return j.Key == "late" })
	wantEqual(f, "jobs before the late key's, which are the first claim's", first, 51)
}

func TestKeysThatAreNotWellMixedTakeExactTurns(t *testing.T) {
	t.Parallel()
	inBlocks := func(keys, each int) (jobs []impl.NewJob) {
		for n := range keys * each {
			jobs = append(jobs, numbered(n+1, "key-"+strconv.Itoa(n/each)))
		}
		return jobs
	}
	for name, jobs := range map[string][]impl.NewJob{
		"each key's jobs together": inBlocks(crowd+20, 3),
		"one key with many":        slices.Concat(numberedRange(1, 30, "big"), acrossKeys(31, 30+2*crowd, crowd)),
		"too few keys":             slices.Concat(numberedRange(1, 10, "big"), acrossKeys(11, 10+2*crowd, crowd-2)),
	} {
		t.Run(name, func(t *testing.T) {
			f := stillFixture(t)
			f.setFair(true)
			f.enqueue(jobs...)
			seen := map[string]bool{}
			for range 5 {
				for _, job := range f.claim(1 + len(seen)*3) {
					wantEqual(f, "a second turn for "+job.Key, seen[job.Key], false)
					seen[job.Key] = true
				}
				if len(seen) > crowd/4 {
					break
				}
			}
			wantEqual(f, "keys served", len(seen), 85)
		})
	}
}

func TestAFullKeyDoesNotStopASweep(t *testing.T) {
	f := stillFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Fair, s.MaxRunningPerKey = true, 1 })
	f.enqueue(acrossKeys(1, 3*crowd, crowd)...)
	stuck := f.wantNext(1)
	rest := f.consume("q", 60)
	f.wantKeyOrder(rest, 3*crowd-3)
	f.complete(stuck...)
	wantEqual(f, "claimed at last", numbersOf(f.consume("q", 60)), []int{1 + crowd, 1 + 2*crowd})
}
