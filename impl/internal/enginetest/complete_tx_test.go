package enginetest

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

const serializationFailure = "40001"

func atEachLevelWithPostings(t *testing.T, test func(*fixture, pgx.TxIsoLevel)) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		f.stopClock()
		f.exec(`CREATE TABLE postings (n integer)`)
		test(f, level)
	})
}

// post is a handler's transaction up to its commit: it writes the job's number, enqueues the next and completes.
func (f *fixture) post(tx pgx.Tx, job *impl.RawJob) error {
	f.t.Helper()
	n := numbersOf([]*impl.RawJob{job})[0]
	f.execIn(tx, `INSERT INTO postings VALUES ($1)`, n)
	f.enqueueTx(tx, numbered(n+1, job.Key))
	return f.CompleteTx(f.ctx, tx, job.Lease)
}

func (f *fixture) postAndCommit(level pgx.TxIsoLevel, job *impl.RawJob) {
	f.t.Helper()
	tx := f.begin(level)
	f.must(f.post(tx, job))
	f.must(tx.Commit(f.ctx))
}

// wantAborted commits a transaction whose refusal the handler has ignored.
func (f *fixture) wantAborted(tx pgx.Tx) {
	f.t.Helper()
	f.wantErr(tx.Commit(f.ctx), pgx.ErrTxCommitRollback)
}

func (f *fixture) wantPostings(numbers ...int) {
	f.t.Helper()
	wantEqual(f, "postings", queryAll[int](f, `SELECT n FROM postings ORDER BY n`), numbers)
}

func TestOneOutcomeInAChainThatNeitherBreaksNorForks(t *testing.T) {
	atEachLevelWithPostings(t, func(f *fixture, level pgx.TxIsoLevel) {
		f.setStrict(true)
		f.enqueue(numbered(1, "a"))

		// A transaction that is rolled back leaves the lease as it was.
		job, tx := f.wantClaim(1)[0], f.begin(level)
		f.must(f.post(tx, job))
		f.must(tx.Rollback(f.ctx))
		f.wantClaim()
		f.postAndCommit(level, job)
		tx = f.begin(level)
		f.wantErr(f.post(tx, job), impl.ErrLeaseLost)
		f.wantAborted(tx)

		// A worker freezes and is rescued. It wakes with a snapshot from before that, and with one from after.
		frozen := f.wantClaim(2)[0]
		before := f.snapshot(level)
		f.expireLeases()
		job = f.wantClaim(2)[0]
		for _, tx := range []pgx.Tx{before, f.begin(level)} {
			f.wantErr(f.post(tx, frozen), impl.ErrLeaseLost)
			f.wantAborted(tx)
		}
		f.postAndCommit(level, job)

		job = f.wantClaim(3)[0]
		f.must(f.Cancel(f.ctx, job.ID))
		tx = f.begin(level)
		f.wantErr(f.post(tx, job), impl.ErrLeaseLost)
		f.wantAborted(tx)
		f.wantPostings(1, 2)
		f.wantClaim()
	})
}

// wantUndecided checks the refusal of a transaction whose snapshot may be too old to know of the lease.
func (f *fixture) wantUndecided(tx pgx.Tx, job *impl.RawJob) {
	f.t.Helper()
	f.wantCode(f.post(tx, job), serializationFailure)
	f.wantAborted(tx)
}

func TestOneOutcomeInATransactionAfterThePrune(t *testing.T) {
	atEachLevelWithPostings(t, func(f *fixture, level pgx.TxIsoLevel) {
		f.enqueue(numbered(1, ""))
		f.enqueue(numbered(10, ""))
		jobs := f.wantClaim(1, 10)
		frozen, long := jobs[0], jobs[1]
		oldOfFrozen, oldOfLong := f.snapshot(level), f.snapshot(level)
		if level != pgx.ReadCommitted {
			// Their snapshots hold the TRUNCATE back, but not the carrying.
			f.passThrough()
			f.passTime(keptFor)
			f.must(f.Extend(f.ctx, long.Lease))
			f.maintain()
			f.passTime(keptFor)
			f.must(f.Extend(f.ctx, long.Lease))
			f.maintain()
			f.wantUndecided(oldOfFrozen, frozen)
			f.wantUndecided(oldOfLong, long)
		}
		f.turnRing(long)
		f.postAndCommit(level, f.wantClaim(1)[0])
		f.turnRing(long)
		wantEqual(f, "outcomes that beat the frozen worker", queryOne[int](f, `SELECT count(*) FROM braid.done_entries WHERE outcome = 'rescued'`), 0)

		if level == pgx.ReadCommitted {
			f.wantErr(f.post(oldOfFrozen, frozen), impl.ErrLeaseLost)
			f.wantAborted(oldOfFrozen)
		}
		// A new transaction can tell the lease that is lost from the one that was carried to another slot.
		tx := f.begin(level)
		f.wantErr(f.post(tx, frozen), impl.ErrLeaseLost)
		f.wantAborted(tx)
		f.postAndCommit(level, long)
		f.wantPostings(1, 10)
		f.wantClaim(2, 11)
	})
}

func TestOneOutcomeInATransactionOlderThanTheClaim(t *testing.T) {
	f := stillFixture(t)
	f.exec(`CREATE TABLE postings (n integer)`)
	f.enqueue(numbered(1, ""))
	repeatable, serializable, committed := f.snapshot(pgx.RepeatableRead), f.snapshot(pgx.Serializable), f.snapshot(pgx.ReadCommitted)
	job := f.wantClaim(1)[0]
	f.wantUndecided(repeatable, job)
	f.wantUndecided(serializable, job)
	f.must(f.post(committed, job))
	f.must(committed.Commit(f.ctx))
	f.wantPostings(1)
}

func TestOneOutcomeWhenAWorkerFreezesBeforeItsCommit(t *testing.T) {
	atEachLevelWithPostings(t, func(f *fixture, level pgx.TxIsoLevel) {
		f = f.impatient()
		f.enqueue(numbered(1, ""), numbered(10, ""))
		jobs := f.wantClaim(1, 10)
		f.passThrough()
		frozen := f.begin(level)
		f.must(f.post(frozen, jobs[0]))
		f.execIn(frozen, `SET LOCAL idle_in_transaction_session_timeout = 0`) // the next test's subject

		f.passTime(leaseLength)
		wantEqual(f, "the step", f.maintain(), impl.Maintenance{Rescued: []int64{jobs[1].ID}, Rotated: true, PrunesBlocked: 1})
		f.must(frozen.Commit(f.ctx))
		wantEqual(f, "rescued afterwards", f.maintain().Rescued, nil)
		f.wantState(jobs[0].ID, impl.StateCompleted)
		f.wantClaim(10, 2)
	})
}

func TestNoLossWhenAWorkerNeverWakesToCommit(t *testing.T) {
	f := stillFixture(t)
	f.exec(`CREATE TABLE postings (n integer)`)
	f.enqueue(numbered(1, ""))
	jobs, err := f.Claim(f.ctx, "q", impl.ClaimOptions{Lease: time.Second})
	f.must(err)
	frozen := f.begin(pgx.ReadCommitted)
	f.must(f.post(frozen, jobs[0]))

	f.eventually("the server ends the transaction, and the job is rescued", func() bool { return len(f.expireLeases()) == 1 })
	if frozen.Commit(f.ctx) == nil {
		t.Fatal("the frozen transaction committed")
	}
	f.wantPostings()
	f.wantClaim(1)
}

func TestOneOutcomeARefusalThatTheServerNeverSawStillAborts(t *testing.T) {
	f := stillFixture(t)
	f.exec(`CREATE TABLE postings (n integer)`)
	f.enqueue(numbered(1, ""))
	job := f.wantClaim(1)[0]
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	for ctx, lease := range map[context.Context]impl.Lease{ended: job.Lease, f.ctx: {}} {
		tx := f.begin(pgx.ReadCommitted)
		f.execIn(tx, `INSERT INTO postings VALUES (1)`)
		if f.CompleteTx(ctx, tx, lease) == nil || tx.Commit(f.ctx) == nil {
			t.Fatal("the call or the commit succeeded")
		}
	}
	f.wantPostings()
	f.complete(job)
}

func TestNoDeadlockOrConflictBetweenSerializableHandlers(t *testing.T) {
	f := stillFixture(t)
	f.exec(`CREATE TABLE postings (n integer)`)
	f.setStrict(true)
	f.enqueue(numbered(10, "a"), numbered(20, "b"), numbered(30, "c"))
	var open []pgx.Tx
	for _, job := range f.wantClaim(10, 20, 30) {
		open = append(open, f.begin(pgx.Serializable))
		f.must(f.post(open[len(open)-1], job))
	}
	f.enqueue(numbered(40, "d"))
	f.complete(f.impatient().wantClaim(40)...)
	for _, tx := range open {
		f.must(tx.Commit(f.ctx))
	}
	f.wantClaim(11, 21, 31)
}
