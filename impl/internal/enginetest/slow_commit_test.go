package enginetest

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// inEachSlowCommit runs a test for each way to stop in the middle of a commit. stall begins one, and returns its end.
func inEachSlowCommit(t *testing.T, test func(f *fixture, stall func(pgx.Tx) (commit func()))) {
	t.Parallel()
	t.Run("constraints set to immediate", func(t *testing.T) {
		f := stillFixture(t).impatient()
		test(f, func(tx pgx.Tx) func() {
			f.beginCommit(tx)
			return func() { f.must(tx.Commit(f.ctx)) }
		})
	})
	t.Run("prepared", func(t *testing.T) {
		f := stillFixture(t).impatient()
		test(f, f.prepare)
	})
}

// writing opens a transaction that has enqueued some jobs.
func (f *fixture) writing(jobs ...impl.NewJob) pgx.Tx {
	f.t.Helper()
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, jobs...)
	return tx
}

func TestLaneFIFOASlowCommitDelaysNoOneAndIsNeverSkipped(t *testing.T) {
	inEachSlowCommit(t, func(f *fixture, stall func(pgx.Tx) func()) {
		commitFirst, commitSecond := stall(f.writing(separatePacks(7, 8)...)), stall(f.writing(separatePacks(4, 5)...))
		for n := 1; n <= 3; n++ {
			f.enqueue(numbered(n, ""))
			f.complete(f.wantClaim(n)...)
			f.wantClaim()
		}
		f.maintain()
		f.wantDrained(1)

		commitSecond()
		f.enqueue(numbered(6, ""))
		f.wantClaim(4, 5, 6)
		commitFirst()
		wantEqual(f, "the last place", f.wantClaim(7, 8)[1].LaneSeq, 8)
		f.wantClaim()
	})
}

// The commit is the newest transaction of all when the next job is placed, so a snapshot does not list it as running.
// It is not parallel, since any other test's commit would make it older.
func TestLaneFIFOASlowCommitThatIsNewerThanTheJobThatOvertakesIt(t *testing.T) {
	f := newFixture(t)
	quick := f.writing(numbered(1, ""))
	slow := f.writing(numbered(2, ""))
	f.beginCommit(slow)
	f.must(quick.Commit(f.ctx))
	f.wantClaim(1)
	f.must(slow.Commit(f.ctx))
	f.wantClaim(2)
}

func TestLaneFIFOGoesByTheCommitAndKeepsATransactionTogether(t *testing.T) {
	f := stillFixture(t)
	last, middle := f.writing(numbered(5, "")), f.writing(numbered(2, ""))
	f.beginCommit(middle)
	f.enqueue(numbered(1, ""))
	f.execIn(middle, `SELECT braid.enqueue('q', 'k', '3')`)
	f.enqueueTx(last, numbered(6, ""))
	f.enqueueTx(middle, numbered(4, ""))
	f.must(middle.Commit(f.ctx))
	f.must(last.Commit(f.ctx))
	f.wantClaim(1, 2, 3, 4, 5, 6)
}

func TestKeyOrderOfASlowCommitAcrossAChangeOfWidth(t *testing.T) {
	inEachSlowCommit(t, func(f *fixture, stall func(pgx.Tx) func()) {
		// The shards fall with the widths and the heads are of one age, so only the barrier gives this order.
		key := keyOn(63, 64)
		f.setWidth(8)
		commit := stall(f.writing(numbered(3, key)))
		f.setWidth(64)
		f.enqueue(numbered(1, key))
		f.wantClaim(1)
		f.enqueue(numbered(2, key))
		f.placeAll("q")
		commit()
		f.setWidth(2)
		f.enqueue(numbered(4, key))
		wantEqual(f, "claimed", numbersOf(f.consume("q", 1)), []int{2, 3, 4})
	})
}

// Lanes 3 and 1 each have an entry with a low stamp behind one with a high stamp. If stamps decided, each would hold the other.
func TestDrainsWhenSlowCommitsCrossAtTwoWidths(t *testing.T) {
	inEachSlowCommit(t, func(f *fixture, stall func(pgx.Tx) func()) {
		key := keyOn(3, 4)
		f.setWidth(4)
		commitWide := stall(f.writing(numbered(3, key)))
		f.setWidth(2)
		commitNarrow := stall(f.writing(numbered(4, key)))
		f.enqueue(numbered(1, key))
		f.setWidth(4)
		f.enqueue(numbered(2, key))
		f.placeAll("q")
		commitWide()
		f.placeAll("q")
		commitNarrow()
		f.wantClaim(1, 2, 3, 4)
	})
}

func TestNoLossOfASlowCommitWhoseBookmarkIsPruned(t *testing.T) {
	inEachSlowCommit(t, func(f *fixture, stall func(pgx.Tx) func()) {
		inOldSlot := f.writing(numbered(1, ""))
		f.rotate()
		commit := stall(f.writing(numbered(2, "")))
		f.must(inOldSlot.Commit(f.ctx))
		f.complete(f.wantClaim(1)...)
		f.passTime(keptFor)
		wantEqual(f, "pruned", f.maintain().Pruned, 1)
		wantEqual(f, "bookmarks", queryOne[int](f, `SELECT count(*) FROM braid.bookmarks`), 0)
		commit()
		f.enqueue(numbered(3, ""))
		wantEqual(f, "the last place", f.wantClaim(2, 3)[1].LaneSeq, 3)
	})
}

func TestOneOutcomeWhicheverBookmarksAreLeft(t *testing.T) {
	f := stillFixture(t)
	for _, gone := range []string{`number = (SELECT max(number) FROM braid.bookmarks)`, `number % 2 = 0`, `true`} {
		slow := f.writing(numbered(4, ""))
		f.beginCommit(slow)
		f.enqueue(separatePacks(1, 300)...)
		f.consume("q", 200)
		for n := 1; n <= 3; n++ {
			f.enqueue(numbered(n, ""))
			f.placeAll("q")
		}
		f.must(slow.Commit(f.ctx))
		f.enqueue(numbered(5, ""))
		f.exec(`DELETE FROM braid.bookmarks WHERE ` + gone)
		wantEqual(f, "ready without the bookmarks where "+gone, queryOne[int](f, `SELECT count(*) FROM braid.jobs WHERE state = 'ready'`), 5)
		wantEqual(f, "claimed", numbersOf(f.consume("q", 1)), counting(1, 5))
	}
}

func TestNoLossWhenAPlacingIsRolledBack(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	placer := f.begin(pgx.ReadCommitted)
	f.execIn(placer, `SELECT braid.place_queue(braid.queue_id('q'), 10)`)
	f.enqueue(numbered(2, ""))
	f.impatient().wantClaim()
	f.must(placer.Rollback(f.ctx))
	wantEqual(f, "the last place", f.wantClaim(1, 2)[1].LaneSeq, 2)
}
