package enginetest

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

func (f *fixture) readyIn(tx pgx.Tx) (jobs int) {
	f.t.Helper()
	f.must(tx.QueryRow(f.ctx, `SELECT count(*) FROM braid.jobs WHERE queue = 'q' AND state = 'ready'`).Scan(&jobs))
	return jobs
}

// A backup or a report has its snapshot, and reads only after the ring has had time to turn twice over.
func TestWholeBackupForAReaderThatHasNoLocksYet(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(1, 10, "")...)
	f.passThrough()
	reader := f.snapshot(pgx.RepeatableRead)
	for range 8 {
		f.passThrough()
		f.passTime(keptFor)
		f.maintain()
	}
	wantEqual(f, "ready jobs in the snapshot", f.readyIn(reader), 10)
	f.enqueueTx(reader, numbered(11, ""))
	f.must(reader.Commit(f.ctx))

	wantEqual(f, "pruned once it has ended", f.maintain().Pruned, 3)
	f.wantClaim(counting(1, 11)...)
}

// A snapshot that sees the seal holds nothing back, and is whole without the slot.
func TestWholeBackupForASnapshotBetweenTheSealAndTheTruncate(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(1, 10, "")...)
	f.passThrough()
	f.rotate()
	older := f.snapshot(pgx.RepeatableRead)
	wantEqual(f, "the step behind an older snapshot", f.maintain(), impl.Maintenance{PrunesBlocked: 1})
	f.must(older.Commit(f.ctx))

	// Other tests' transactions on this server make a snapshot look as old as they are.
	f.eventually("a new snapshot is newer than the seal", func() bool {
		return queryOne[bool](f, `SELECT age(pg_snapshot_xmin(pg_current_snapshot())::xid) < age(xmin) FROM braid.slots WHERE slot = 0`)
	})
	reader := f.snapshot(pgx.RepeatableRead)
	wantEqual(f, "pruned", f.maintain().Pruned, 1)
	wantEqual(f, "ready jobs in the snapshot", f.readyIn(reader), 10)
	f.execIn(reader, `SELECT braid.check_whole()`)
}

// A copy from a standby that the primary knew nothing of has a slot with no rows, not even its marker.
func TestWholeBackupATornCopySaysSo(t *testing.T) {
	f := stillFixture(t)
	f.exec(`TRUNCATE braid.markers_2`)
	_, err := f.another().Claim(f.ctx, "q", impl.ClaimOptions{})
	f.wantCode(err, "XX001")
	_, err = f.another().Enqueue(f.ctx, numbered(1, ""))
	f.wantCode(err, "XX001")
	f.must(f.Migrate(f.ctx))
	f.wantCode(f.another().Work(f.ctx, impl.WorkConfig{Queues: map[string]int{"q": 1}}, impl.Kind[int]{Name: "k", Queue: "q"}.Handle(succeed)), "XX001")

	f.exec(`SELECT braid.accept_copy()`)
	f.another().enqueue(numbered(1, ""))
	f.wantClaim(1)
}

// sealedCopy is a copy whose snapshot saw slot 0 sealed, and which read some of its tables only after the TRUNCATE.
func sealedCopy(t *testing.T, truncated string) *fixture {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	f.complete(f.wantClaim(1)...)
	f.rotate()
	wantEqual(f, "the seal", queryOne[string](f, `SELECT braid.seal(0)`), "sealed")
	f.exec(`TRUNCATE ` + truncated)
	f.passTime(time.Second)
	return f
}

// The copy's ring is read outside its snapshot, so the sealed slot may be the current one there.
func TestWholeBackupThatHasASealAndNoSlotKeepsNewJobs(t *testing.T) {
	f := sealedCopy(t, `braid.markers_0, braid.packs_0, braid.arrivals_0, braid.bookmarks_0, braid.ranges_0, braid.receipts_0, braid.outcomes_0`)
	f.exec(`SELECT setval('braid.ring', braid.rotation_mark(0))`)
	f.another().enqueue(numbered(2, ""))
	f.another().maintain()
	f.another().wantClaim(2)
}

func TestWholeBackupThatHasPartOfASealedSlotRunsNoJobAgain(t *testing.T) {
	for _, table := range []string{"packs", "ranges", "outcomes"} {
		t.Run("without "+table, func(t *testing.T) {
			f := sealedCopy(t, "braid."+table+"_0")
			_, err := f.another().Maintain(f.ctx)
			f.wantCode(err, "XX001")
			f.exec(`SELECT braid.accept_copy()`)
			f.enqueue(numbered(2, ""))
			f.passTime(leaseLength)
			f.another().maintain()
			f.wantClaim(2)
		})
	}
}

func TestWholeBackupThatIsAcceptedKeepsTheOtherSlotsLeases(t *testing.T) {
	f := sealedCopy(t, "braid.outcomes_0")
	f.enqueue(numbered(2, ""))
	running := f.wantClaim(2)
	f.exec(`SELECT braid.accept_copy()`)
	f.complete(running...)
}
