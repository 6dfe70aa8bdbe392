package enginetest

import (
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

func TestOneOutcomeOfACancelInEveryState(t *testing.T) {
	f := stillFixture(t)
	ids, running, token := f.oneInEachState()
	f.wantErr(f.Cancel(f.ctx, ids[impl.StateCompleted]), impl.ErrWrongState)
	f.wantErr(f.Cancel(f.ctx, ids[impl.StateCancelled]), impl.ErrWrongState)
	f.wantErr(f.Cancel(f.ctx, 99), impl.ErrNotFound)
	for _, state := range []impl.State{
		impl.StateBlocked, impl.StateRunning, impl.StateWaiting, impl.StateDead, impl.StateReady, impl.StateScheduled,
	} {
		f.wantState(ids[state], state)
		f.must(f.Cancel(f.ctx, ids[state]))
		f.wantState(ids[state], impl.StateCancelled)
	}
	f.wantCounts(map[impl.State]int64{impl.StateCancelled: 7, impl.StateCompleted: 1})
	f.wantDrained(1)

	f.wantErr(f.Extend(f.ctx, running.Lease), impl.ErrLeaseLost)
	f.wantErr(f.Complete(f.ctx, running.Lease), impl.ErrLeaseLost)
	f.wantErr(f.CompleteCallback(f.ctx, token), impl.ErrNotFound)
	f.passTime(2 * time.Hour)
	done := f.maintain()
	wantEqual(f, "jobs brought back", append(done.Rescued, done.Promoted...), nil)
	f.wantCounts(nil)

	// Every key is free again.
	f.enqueue(numbered(1, "a"), numbered(2, "b"), numbered(3, "d"), numbered(4, "f"))
	f.wantClaim(1, 2, 3, 4)
}

func TestLaneFIFOStepsOverCancelledEntries(t *testing.T) {
	f := stillFixture(t)
	results := f.enqueue(numberedRange(0, 249, "")...)
	var want []int
	for n, result := range results {
		if n < 2 || n == 50 || n >= 98 && n <= 201 || n == 249 {
			f.must(f.Cancel(f.ctx, result.ID))
		} else {
			want = append(want, n)
		}
	}
	first := f.claim(100)
	wantEqual(f, "a full claim", numbersOf(first), want[:100])
	f.wantClaim(want[100:]...)
	f.wantDrained(1)
}

func TestOneOutcomeWhenACancelMeetsAClaim(t *testing.T) {
	f := stillFixture(t)
	id := f.enqueue(numbered(1, ""))[0].ID
	resume := f.breakpoint("AFTER INSERT ON braid.receipts FOR EACH ROW")
	claimed := f.spawnClaim(1)
	f.awaitBlocked(1)
	cancelled := f.spawn(func() error { return f.Cancel(f.ctx, id) })
	f.awaitBlocked(2)
	resume()

	f.must(cancelled())
	f.wantErr(f.Complete(f.ctx, claimed()[0].Lease), impl.ErrLeaseLost)
	f.wantState(id, impl.StateCancelled)
}

func TestACancelledJobWasNeverClaimed(t *testing.T) {
	f := stillFixture(t)
	f.must(f.Cancel(f.ctx, f.enqueue(numbered(1, ""))[0].ID))
	wantEqual(f, "claims", queryOne[int](f, `SELECT count(*) FROM braid.lease_claims`), 0)
}
