package enginetest

import (
	"strings"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

// Two queues have the same places and the same keys, and what befalls one must not show in the other.

func TestATokenOutlivesACompletionAtItsPlaceInAnotherQueue(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""), inQueue("other", numbered(1, "")))
	token := f.park(f.wantClaim(1)[0], time.Hour)
	f.completeInTx(f.claimFrom("other", 1)[0])
	f.enqueue(inQueue("third", numbered(1, "")))
	f.complete(f.claimFrom("third", 1)...)
	f.must(f.CompleteCallback(f.ctx, token))
}

func TestStrictKeysAdmitAJobWhosePlaceHasEndedInAnotherQueue(t *testing.T) {
	f := strictFixture(t)
	for range 3 {
		f.passThrough()
	}
	f.must(f.Cancel(f.ctx, f.enqueue(numberedRange(1, 3, "a")...)[1].ID))
	f.wantOneByOne(1, 3)
}

func TestKeyOrderOfALineThatWasLetGoBeforeAnotherQueues(t *testing.T) {
	f := stillFixture(t)
	letGo := func(queue string, priority int) {
		for n := 1; n <= 3; n++ {
			f.enqueue(inQueue(queue, atPriority(priority, numbered(n, "a"))))
		}
		for _, strict := range []bool{true, false} {
			f.must(f.UpdateQueue(f.ctx, queue, func(s *impl.QueueSettings) { s.Strict = strict }))
			f.claimFrom(queue, map[bool]int{true: 3, false: 1}[strict])
		}
	}
	letGo("q", 1)
	letGo("other", 2)
	f.enqueue(atPriority(1, numbered(4, "a")))
	wantEqual(f, "order", numbersOf(f.consume("q", 1)), []int{3, 4})
}

func TestWhyBlamesADeadJobForNoOtherQueuesLine(t *testing.T) {
	f := strictFixture(t)
	f.must(f.UpdateQueue(f.ctx, "other", func(s *impl.QueueSettings) { s.Strict = true }))
	f.enqueue(numbered(1, "a"), inQueue("other", numbered(1, "a")), inQueue("other", numbered(2, "a")))
	f.claimFrom("other", 2)
	dead := f.wantClaim(1)[0]
	f.kill(dead)
	if text := f.inspectWhy(dead.ID, "dead").saying().Text; strings.Contains(text, "blocked") {
		t.Errorf("it says %q", text)
	}
}

func TestAQueueIsBusyOnlyWithItsOwnRunningJobs(t *testing.T) {
	f := stillFixture(t)
	f.passThrough()
	f.enqueue(numbered(1, ""))
	f.wantClaim(1)
	wantEqual(f, "busy", queryOne[[]bool](f, `SELECT ARRAY[braid.is_busy('{q}'), braid.is_busy('{other}')]`), []bool{true, false})
}

func TestALeaseOutlivesAChangeAtItsPlaceInAnotherQueue(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""), inQueue("other", numbered(1, "")))
	mine, other := f.wantClaim(1)[0], f.claimFrom("other", 1)[0]
	f.must(f.Extend(f.ctx, other.Lease))
	f.must(f.cancelling(other.ID).Commit(f.ctx))
	f.must(f.Extend(f.ctx, mine.Lease))
	f.wantErr(f.Extend(f.ctx, other.Lease), impl.ErrLeaseLost)
}

func TestAJobIsRunningByItsOwnLanesCursor(t *testing.T) {
	f := stillFixture(t)
	ids := idsOf(f.enqueue(numbered(1, ""), inQueue("other", numbered(1, ""))))
	f.placeAll("other")
	f.wantClaim(1)
	f.wantState(ids[0], impl.StateRunning)
	f.wantState(ids[1], impl.StateReady)
}

func TestAUniqueJobReturnsWhileOthersAreHeld(t *testing.T) {
	f := stillFixture(t)
	for n := range 20 {
		f.wantAdded(inQueue("other", uniqueJob(n, impl.Unique{})))
	}
	for range 2 {
		f.wantAdded(uniqueJob(1, impl.Unique{}))
		f.complete(f.wantClaim(1)...)
	}
}
