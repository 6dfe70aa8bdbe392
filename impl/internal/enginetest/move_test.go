package enginetest

import (
	"slices"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

func TestMoveTakesOnlyJobsThatAreNotUnderWay(t *testing.T) {
	f := stillFixture(t)
	ids, running, _ := f.oneInEachState()
	f.wantErr(f.Move(f.ctx, ids[impl.StateReady], "q"), impl.ErrInvalid)
	f.wantErr(f.Move(f.ctx, 99, "to"), impl.ErrNotFound)
	for _, state := range everyState {
		err := f.Move(f.ctx, ids[state], "to")
		if slices.Contains([]impl.State{impl.StateBlocked, impl.StateReady, impl.StateScheduled}, state) {
			f.must(err)
			wantEqual(f, "queue", f.job(ids[state]).Queue, "to")
		} else {
			f.wantErr(err, impl.ErrWrongState)
		}
	}
	wantEqual(f, "moved and ready", numbersOf(f.consume("to", 10)), []int{4, 6})
	f.complete(running)
	f.wantClaim()

	f.passTime(time.Hour)
	f.maintain()
	wantEqual(f, "moved and due", numbersOf(f.consume("to", 10)), []int{7})
}

func TestKeyOrderOfAMovedJobFollowsItsHash(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(2)
	f.must(f.SetShards(f.ctx, "to", 8))
	key := keyOn(7, 8)
	id := f.enqueue(numbered(2, key))[0].ID
	f.enqueue(inQueue("to", numbered(1, key)))
	f.must(f.Move(f.ctx, id, "to"))
	f.enqueue(inQueue("to", numbered(3, key)))

	jobs := f.consume("to", 1)
	f.wantKeyOrder(jobs, 3)
	wantEqual(f, "the moved job's id and shard", []int64{jobs[1].ID, int64(jobs[1].Shard)}, []int64{id, 7})
	f.wantDrained(1)
}

func TestAMoveThatAStrictQueueRefusesChangesNothing(t *testing.T) {
	f := stillFixture(t)
	f.must(f.UpdateQueue(f.ctx, "to", func(s *impl.QueueSettings) { s.Strict = true }))
	id := f.enqueue(atPriority(1, numbered(1, "a")))[0].ID
	f.wantErr(f.Move(f.ctx, id, "to"), impl.ErrInvalid)
	_, err := f.MoveQueue(f.ctx, "q", "to", nil)
	f.wantErr(err, impl.ErrInvalid)
	f.wantClaim(1)
}

func TestKeyOrderThroughMoveQueue(t *testing.T) {
	f := stillFixture(t)
	f.must(f.SetShards(f.ctx, "to", 5))
	f.setStrict(true)
	// The keys' jobs lie in the release lane, in lines and on the shards of three widths.
	f.enqueue(acrossKeys(1, 700, 10)...)
	f.complete(f.wantClaim(counting(1, 10)...)...)
	for i, width := range []int{4, 3, 8} {
		f.setWidth(width)
		f.enqueue(acrossKeys(701+300*i, 1000+300*i, 10)...)
	}
	f.enqueue(delayedBy(time.Hour, numbered(2000, "key-1")))

	var progress []int
	moved, err := f.MoveQueue(f.ctx, "q", "to", func(n int) { progress = append(progress, n) })
	f.must(err)
	wantEqual(f, "moved", moved, 1591)
	if len(progress) < 3 || !slices.IsSorted(progress) || progress[len(progress)-1] != moved {
		t.Fatalf("progress was reported as %v", progress)
	}
	f.wantCounts(map[impl.State]int64{impl.StateCompleted: 10})
	f.wantKeyOrder(f.consume("to", 500), 1590)

	f.enqueue(acrossKeys(1, 10, 10)...)
	wantEqual(f, "keys left free", len(f.claim(10)), 10)
}

// A step of placing that meets this many late packs places none, so the first batch has nothing to move.
func TestMoveQueueTakesAHugeTransactionThatCommittedLate(t *testing.T) {
	f := stillFixture(t)
	late := f.writing(separatePacks(1, 1100)...)
	f.beginCommit(late)
	f.enqueue(numbered(0, ""))
	f.wantClaim(0)
	f.must(late.Commit(f.ctx))
	moved, err := f.MoveQueue(f.ctx, "q", "to", nil)
	f.must(err)
	wantEqual(f, "moved", moved, 1100)
}
