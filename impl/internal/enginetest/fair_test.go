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
	f.enqueue(numberedRange(1, 210_000, "big")...)
	f.enqueue(numbered(0, "small"))
	f.wantTurns(1, 0, 2) // the first claim indexes only a part
	f.enqueue(numbered(-1, "small"))
	if rows := f.rowsRead(func() { f.wantTurns(3, -1, 4) }); rows > 500 {
		t.Errorf("three claims read %d rows", rows)
	}
	wantEqual(f, "jobs pulled", f.pulled(), 2)
}

func TestUpkeepIndexesWhatClaimsHaveNot(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	f.exec(`SELECT braid.enqueue('q', 'k', to_json(n), ordering_key => 'big') FROM generate_series(1, 10001) n`) // over two steps of packs
	f.enqueue(numbered(0, "small"))
	f.placeAll("q")
	f.wantTurns(1)
	f.maintain()
	f.wantTurns(0, 2)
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
	wantEqual(f, "the first key served, which the first sweep lacks", all[0].Key, "late")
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

func TestASweepGoesAroundAFullKey(t *testing.T) {
	f := stillFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Fair, s.MaxRunningPerKey = true, 1 })
	f.enqueue(acrossKeys(1, 3*crowd, crowd)...)
	stuck := f.wantNext(1)
	rest := f.consume("q", 60)
	f.wantKeyOrder(rest, 3*crowd-3)
	f.complete(stuck...)
	wantEqual(f, "claimed at last", numbersOf(f.consume("q", 60)), []int{1 + crowd, 1 + 2*crowd})
}

func TestAFullKeyDoesNotProlongASweep(t *testing.T) {
	f := stillFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Fair, s.MaxRunningPerKey = true, 1 })
	f.enqueue(append(acrossKeys(1, crowd, crowd), numbered(crowd+1, "key-1"))...)
	first := f.claim(crowd)
	f.complete(first[1:]...)
	f.enqueue(append(numberedRange(1001, 1009, ""), numbered(2000, "small"))...)
	f.wantTurns(1001, 2000, 1002)
}

func TestATurnCostsTheSameAmongManyKeys(t *testing.T) {
	f := stillFixture(t).alone()
	f.exec(`VACUUM ANALYZE braid.key_tickets, braid.key_runs, braid.key_buckets, braid.group_books, braid.lease_books`) // while empty
	f.setQueue(func(s *impl.QueueSettings) { s.Fair, s.MaxRunningPerKey, s.KeyRateLimit = true, 2, 100 })
	jobs := numberedRange(0, 5999, "")
	for n := range jobs {
		jobs[n].Key = "key-" + strconv.Itoa(n/3)
	}
	f.enqueue(jobs...)
	f.complete(f.claim(1000)...)
	f.claim(1)
	if rows := f.rowsRead(func() { f.wantTurns(3003, 3006) }); rows > 200 {
		t.Errorf("two claims read %d rows", rows)
	}
}

func TestACopyThatLeftTheSequencesBehindKeepsItsTurns(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	f.enqueue(numberedRange(1, 9, "a")...)
	f.wantTurns(1, 2, 3, 4)
	f.exec(`SELECT setval('braid.stamps', 1), braid.repair_sequences()`)
	f.enqueue(numberedRange(11, 13, "b")...)
	f.wantTurns(5, 11, 6, 12)
}

func TestAFairQueueMovesInEachKeysOrder(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	f.enqueue(slices.Concat(numberedRange(1, 3, "a"), numberedRange(4, 6, "b"))...)
	f.wantTurns(1, 4)
	moved, err := f.MoveQueue(f.ctx, "q", "other", nil)
	f.must(err)
	wantEqual(f, "moved", moved, 4)
	wantEqual(f, "claimed there", numbersOf(f.consume("other", 10)), []int{2, 3, 5, 6})
	f.enqueue(numbered(7, "b"), numbered(8, "b"), numbered(9, "a"))
	f.wantTurns(7, 9, 8)
}

func TestAFairQueueBecomesStrict(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	f.enqueue(slices.Concat(numberedRange(1, 3, "a"), numberedRange(4, 6, "b"))...)
	f.complete(f.wantNext(1, 4)...)
	f.setQueue(func(s *impl.QueueSettings) { s.Fair, s.Strict = false, true })
	f.complete(f.wantClaim(2, 5)...)
	f.complete(f.wantClaim(3, 6)...)
	f.wantDrained(1)
}

func TestAFairQueueWorksAfterALossIsAccepted(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	f.enqueue(numberedRange(1, 9, "a")...)
	f.wantTurns(1)
	f.exec(`TRUNCATE braid.packs, braid.arrivals, braid.bookmarks, braid.ranges, braid.receipts, braid.markers; SELECT braid.accept_copy()`)
	f.enqueue(numbered(11, "b"), numbered(12, "b"), numbered(13, "a"))
	f.wantTurns(11, 13, 12)
}

func TestKeysThatOnlyLookAlikeInAPackTakeTurns(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	f.enqueue(numbered(1, "aa"), numbered(2, "aa"), numbered(3, "a"), numbered(4, "aaa"))
	f.enqueue(numbered(5, "b"), numbered(6, "b"), numbered(7, "c"))
	f.wantTurns(1, 3, 4, 5, 7, 2, 6)
}

// The claim reads only some of the keys at a time, and most of those have lost their jobs.
func TestAKeyGetsNoSecondTurnBeforeKeysThatAreYetUnread(t *testing.T) {
	f := stillFixture(t)
	f.setFair(true)
	ids := idsOf(f.enqueue(append(acrossKeys(1, 6, 6), numbered(7, "a"), numbered(8, "a"), numbered(9, "b"))...))
	f.wantNext(1)
	for _, id := range ids[1:6] {
		f.must(f.Cancel(f.ctx, id))
	}
	f.wantNext(7, 9)
}
