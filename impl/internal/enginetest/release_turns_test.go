package enginetest

import (
	"slices"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

// busyWorker has four slots, and a strict queue whose four keys have lines that keep them all busy.
type busyWorker struct {
	*fixture
	running []*impl.RawJob
}

func newBusyWorker(t *testing.T) *busyWorker {
	t.Helper()
	f := strictFixture(t)
	f.enqueue(acrossKeys(1001, 1400, 4)...)
	return &busyWorker{f, f.wantClaim(1001, 1002, 1003, 1004)}
}

// run ends the oldest job and fills its slot, some times over, and returns the jobs that it started.
func (w *busyWorker) run(times int) (started []int) {
	w.t.Helper()
	for range times {
		w.complete(w.running[0])
		jobs := w.claim(1)
		w.running, started = append(w.running[1:], jobs...), append(started, numbersOf(jobs)...)
	}
	return started
}

// Busy keys with long lines take every slot, and urgent jobs with no key arrive.
func TestNoStarvationOfUrgentJobsByBusyKeys(t *testing.T) {
	w := newBusyWorker(t)
	w.passTime(time.Hour)
	w.enqueue(numbered(3, ""), atPriority(1, numbered(1, "")), atPriority(1, numbered(2, "")))
	wantEqual(w.fixture, "started", w.run(4), []int{1, 2, 1005, 1006})
}

// Busy keys with long lines take every slot, while jobs of other keys, of none and of low priority grow old.
func TestNoStarvationOfOldJobsByBusyKeys(t *testing.T) {
	w := newBusyWorker(t)
	w.enqueue(acrossKeys(1401, 2000, 4)...)
	w.enqueue(numbered(1, "other"), numbered(2, ""), atPriority(3, numbered(3, "")), atPriority(4, numbered(4, "")))
	var others [][]int
	for range 4 {
		others = append(others, slices.DeleteFunc(w.run(8), func(n int) bool { return n > 1000 }))
		w.passTime(time.Minute)
	}
	wantEqual(w.fixture, "the other jobs that started in each minute", others, [][]int{{}, {1, 2}, {3}, {4}})
}

// Urgent jobs never stop, and a job has been handed its key.
func TestNoStarvationOfKeysByUrgentJobs(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 2, "a")...)
	f.complete(f.wantClaim(1)...)
	for n := 11; n <= 14; n++ {
		f.enqueue(atPriority(1, numbered(n, "")))
	}
	wantEqual(f, "before it has aged", numbersOf(append(f.claim(1), f.claim(1)...)), []int{11, 12})
	f.passTime(time.Minute)
	wantEqual(f, "after", numbersOf(f.consume("q", 1)), []int{13, 2, 14})
}

// A strict queue's backlog is hours old. If jobs that were handed their key waited for it, all of it would be parked.
func TestStrictKeysAnOldBacklogIsNotParked(t *testing.T) {
	const keys, count = 100, 1000
	f := strictFixture(t)
	f.enqueue(acrossKeys(1, 10, 5)...)
	f.enqueue(acrossKeys(11, count, keys)...)
	f.passTime(2 * time.Hour)
	f.wantKeyOrder(f.consume("q", 10), count)
	if parked := queryOne[int](f, `SELECT count(*) FROM braid.outcomes WHERE outcome = 'parked'`); parked == 0 || parked > 15 {
		t.Errorf("%d of %d jobs were parked", parked, count)
	}
}

// Strict is turned off with a long line, whose key has later jobs that have aged, and an urgent job arrives.
func TestNoStarvationOfUrgentJobsByLinesThatWereLetGo(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 5, "a")...)
	f.wantClaim(1)
	f.enqueue(numbered(6, "a"))
	f.passTime(time.Hour)
	f.setStrict(false)
	f.enqueue(atPriority(1, numbered(0, "a")))
	wantEqual(f, "order", numbersOf(f.consume("q", 1)), []int{0, 2, 3, 4, 5, 6})
}

// Urgent jobs of a key were enqueued before the queue was strict, and are in its line when strict is turned off.
func TestKeyOrderOfUrgentJobsInALineThatWasLetGo(t *testing.T) {
	f := stillFixture(t)
	for n := 1; n <= 3; n++ {
		f.enqueue(atPriority(1, numbered(n, "a")))
	}
	f.setStrict(true)
	f.wantClaim(1)
	f.setStrict(false)
	f.enqueue(atPriority(1, numbered(4, "a")))
	wantEqual(f, "order", numbersOf(f.consume("q", 1)), []int{2, 3, 4})
}

func TestNoStarvationByClaimsThatTheRateLimitLeavesEmpty(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 2, "a")...)
	f.complete(f.wantClaim(1)...)
	f.enqueue(atPriority(1, numbered(11, "")), atPriority(1, numbered(12, "")))
	f.setQueue(func(s *impl.QueueSettings) { s.RateLimit = 1 })
	f.passTime(time.Minute)
	for _, n := range []int{11, 2, 12} {
		f.wantClaim(n)
		f.wantClaim()
		f.passTime(time.Second)
	}
}

// Strict is turned off, on and off again, and only one of two keys in the release lane got a holder meanwhile.
func TestNoLossOfALineThatWasLetGoAndHasNoHolder(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(append(numberedRange(1, 3, "a"), numberedRange(4, 6, "b")...)...)
	f.wantClaim(1, 4)
	for n, strict := range []bool{false, true} {
		f.setStrict(strict)
		wantEqual(f, "claimed", numbersOf(f.claim(1)), []int{2 + n})
	}
	f.setStrict(false)
	f.wantClaim(5, 6)
}
