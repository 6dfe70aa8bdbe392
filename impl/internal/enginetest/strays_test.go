package enginetest

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// stray commits a numbered job with no stamp, and returns its id.
func (f *fixture) stray(n int) int64 {
	f.t.Helper()
	f.exec(`ALTER TABLE braid.packs DISABLE TRIGGER USER`)
	id := queryOne[int64](f, `SELECT braid.enqueue('q', 'k', to_json($1::integer))`, n)
	f.exec(`ALTER TABLE braid.packs ENABLE TRIGGER USER`)
	return id
}

func TestNoLossOfAJobWithNoStamp(t *testing.T) {
	f := stillFixture(t)
	id := f.stray(2)
	f.stray(3)
	f.enqueue(numbered(1, ""))
	f.wantState(id, impl.StateReady)
	wantEqual(f, "the view", queryAll[string](f, `SELECT concat_ws(' ', args, state, lane_seq) FROM braid.jobs ORDER BY 1`),
		[]string{"1 ready 1", "2 ready", "3 ready"})
	f.wantClaim(1)
	f.maintain()
	f.wantClaim(2, 3)
	f.maintain()
	f.wantClaim()
}

func TestNoLossOfAJobWhoseStampWasPassedBy(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	f.wantClaim(1)
	id := f.enqueue(numbered(2, ""))[0].ID
	f.exec(`UPDATE braid.arrivals SET stamp = -1, xid = '3' WHERE pack = $1`, id)
	f.wantClaim()
	f.maintain()
	f.exec(`DELETE FROM braid.bookmarks`)
	f.wantClaim(2)
}

func TestAJobWithNoStampCanBeCancelledOrMoved(t *testing.T) {
	f := stillFixture(t).impatient()
	cancelled := f.stray(1)
	f.must(f.Cancel(f.ctx, cancelled))
	f.wantState(cancelled, impl.StateCancelled)
	f.must(f.Move(f.ctx, f.stray(2), "to"))
	f.maintain()
	f.wantClaim()
	wantEqual(f, "moved", numbersOf(f.claimFrom("to", 10)), []int{2})
}

func TestSafePruneNeverDropsAJobWithNoStamp(t *testing.T) {
	f := stillFixture(t)
	id := f.stray(0)
	f.enqueue(separatePacks(1, 150)...) // which bury it deeper than upkeep looks
	wantEqual(f, "consumed", len(f.consume("q", 200)), 150)
	f.rotate()
	wantEqual(f, "pruned", f.maintain().Pruned, 0)
	f.wantState(id, impl.StateReady)
	wantEqual(f, "pruned once it has a place", f.maintain().Pruned, 1)
	f.wantClaim(0)
}

func TestSafePruneNeverDropsAJobThatWaitsForItsPlace(t *testing.T) {
	f := stillFixture(t)
	f.passThrough()
	f.enqueue(numbered(1, ""))
	placer := f.begin(pgx.ReadCommitted)
	f.execIn(placer, `SELECT braid.lock_places(braid.queue_id('q'))`)
	f.rotate()
	wantEqual(f, "pruned", f.maintain().Pruned, 0)
	f.enqueue(numbered(2, ""))
	f.maintain() // which must not take the first for a stray, and stamp it anew
	f.must(placer.Rollback(f.ctx))
	wantEqual(f, "pruned", f.maintain().Pruned, 1)
	f.wantClaim(1, 2)
}
