package enginetest

import (
	"database/sql"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/braid/braid/impl"
)

// now is the database's time.
func (f *fixture) now() time.Time { return queryOne[time.Time](f, `SELECT braid.now()`) }

// commitControl runs calls in a transaction, and commits it.
func (f *fixture) commitControl(level pgx.TxIsoLevel, calls func(pgx.Tx) error) {
	f.t.Helper()
	tx := f.begin(level)
	f.must(calls(tx))
	f.must(tx.Commit(f.ctx))
}

// cancelling is an open transaction that has cancelled some jobs.
func (f *fixture) cancelling(ids ...int64) pgx.Tx {
	f.t.Helper()
	tx := f.begin(pgx.ReadCommitted)
	for _, id := range ids {
		f.must(f.CancelTx(f.ctx, tx, id))
	}
	return tx
}

// viewed is what braid.jobs says of a job, which no step has had to apply.
func (f *fixture) viewed(id int64) []string {
	return queryAll[string](f, `SELECT state || ' ' || args FROM braid.jobs WHERE id = $1`, id)
}

func (f *fixture) wantChanges(n int) {
	f.t.Helper()
	wantEqual(f, "changes to apply", queryOne[int](f, `SELECT count(*) FROM braid.changes`), n)
}

// bringBack lets the jobs return that claims have set aside.
func (f *fixture) bringBack() {
	f.t.Helper()
	f.passTime(time.Second)
	f.maintain()
}

func TestCancelTxInEveryState(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		f.stopClock()
		ids, running, token := f.oneInEachState()
		ids["unplaced"] = f.enqueue(numbered(8, "h"))[0].ID
		bystander := f.enqueue(inQueue("other", numbered(9, "a")))[0].ID
		everything := func() []string { return queryAll[string](f, `SELECT j::text FROM braid.jobs j ORDER BY id`) }
		before := everything()
		cancelAll := func(tx pgx.Tx) error {
			for _, state := range slices.Sorted(maps.Keys(ids)) {
				if state != impl.StateCompleted && state != impl.StateCancelled {
					f.must(f.CancelTx(f.ctx, tx, ids[state]))
				}
				f.wantErr(f.CancelTx(f.ctx, tx, ids[state]), impl.ErrWrongState)
			}
			f.wantErr(f.CancelTx(f.ctx, tx, 99), impl.ErrNotFound)
			return f.CancelTx(f.ctx, tx, f.enqueueTx(tx, numbered(10, "i"))[0].ID)
		}

		tx := f.begin(level)
		f.must(cancelAll(tx))
		wantEqual(f, "jobs while it is open", everything(), before)
		f.must(f.Extend(f.ctx, running.Lease))
		f.must(tx.Rollback(f.ctx))
		wantEqual(f, "jobs after a rollback", everything(), before)

		f.commitControl(level, cancelAll)
		wantEqual(f, "the view", queryAll[string](f, `SELECT concat_ws(' ', state, count(*), count(ended_at)) FROM braid.jobs GROUP BY state ORDER BY 1`),
			[]string{"cancelled 9 9", "completed 1 1", "ready 1 0"})
		f.wantState(running.ID, impl.StateCancelled)
		f.wantErr(f.Extend(f.ctx, running.Lease), impl.ErrLeaseLost)
		f.wantErr(f.Complete(f.ctx, running.Lease, running.Lease), impl.ErrLeaseLost)
		f.wantErr(f.Fail(f.ctx, running.Lease, errors.New("late")), impl.ErrLeaseLost)
		f.wantErr(f.CompleteCallback(f.ctx, token), impl.ErrNotFound)
		late := f.begin(level)
		f.wantErr(f.CompleteTx(f.ctx, late, running.Lease), impl.ErrLeaseLost)
		f.wantAborted(late)
		f.wantChanges(6)
		f.wantCounts(map[impl.State]int64{impl.StateCancelled: 9, impl.StateCompleted: 1})
		f.wantChanges(0)
		f.wantDrained(1)
		f.wantState(bystander, impl.StateReady)

		// Every key is free again.
		f.enqueue(numbered(1, "a"), numbered(2, "b"), numbered(3, "d"), numbered(4, "f"))
		f.wantClaim(1, 2, 3, 4)
	})
}

func TestRescheduleTxAndRetryTxInEveryState(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		f.stopClock()
		ids, running, _ := f.oneInEachState()
		later := f.now().Add(10 * time.Second)
		tx := f.begin(level)
		for state, id := range ids {
			switch err := f.RescheduleTx(f.ctx, tx, id, later); state {
			case impl.StateScheduled, impl.StateReady, impl.StateBlocked:
				f.must(err)
			default:
				f.wantErr(err, impl.ErrWrongState)
				f.wantErr(f.RetryTx(f.ctx, tx, id), impl.ErrWrongState)
			}
		}
		own := f.enqueueTx(tx, numbered(8, "h"), delayedBy(time.Hour, numbered(9, "i")))
		f.wantErr(f.RetryTx(f.ctx, tx, own[0].ID), impl.ErrWrongState)
		f.must(errors.Join(f.RescheduleTx(f.ctx, tx, own[0].ID, later), f.RetryTx(f.ctx, tx, own[1].ID)))
		f.impatient().complete(running) // a refusal holds nothing
		f.must(tx.Commit(f.ctx))

		putOff := []int64{ids[impl.StateBlocked], ids[impl.StateReady], ids[impl.StateScheduled], own[0].ID}
		wantPutOff := func() {
			wantEqual(f, "scheduled", queryAll[int64](f, `SELECT id FROM braid.jobs WHERE state = 'scheduled' AND run_at = $1 ORDER BY id`, later), putOff)
		}
		wantPutOff()
		f.wantClaim(9)
		f.passTime(9 * time.Second)
		wantEqual(f, "promoted early", f.maintain().Promoted, nil)
		wantPutOff()
		// The claim gave the jobs their keys as it set them aside, and they have not kept them.
		f.enqueue(numbered(10, "a"), numbered(11, "f"))
		f.complete(f.wantClaim(10, 11)...)
		f.passTime(time.Second)
		wantEqual(f, "promoted", f.maintain().Promoted, putOff)
		for _, job := range f.wantClaim(4, 6, 7, 8) {
			wantEqual(f, "attempt", job.Attempt, 1)
		}
	})
}

func TestReschedule(t *testing.T) {
	f := strictFixture(t)
	ids := f.enqueue(numbered(1, "a"), numbered(2, "a"), numbered(3, "a"), numbered(4, ""))
	f.wantErr(f.Reschedule(f.ctx, ids[0].ID, time.Time{}), impl.ErrInvalid)
	f.wantErr(f.Reschedule(f.ctx, 99, f.now()), impl.ErrNotFound)

	// A job that is due already keeps its place, in its lane or in its line.
	f.must(f.Reschedule(f.ctx, ids[0].ID, f.now()))
	f.maintain()
	first := f.wantClaim(1, 4)[0]
	f.must(f.Reschedule(f.ctx, ids[1].ID, f.now().Add(-time.Hour)))
	wantEqual(f, "the view", f.viewed(ids[1].ID), []string{"blocked 2"})
	f.maintain()

	// One that has started keeps its key, whether it is scheduled or ready.
	f.must(f.Fail(f.ctx, first.Lease, impl.Snooze(time.Hour)))
	f.must(f.Reschedule(f.ctx, first.ID, time.Unix(1<<60, 0)))
	wantEqual(f, "never", f.job(first.ID).RunAt.UTC(), time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC))
	f.must(f.Reschedule(f.ctx, first.ID, f.now()))
	f.wantState(first.ID, impl.StateReady)
	f.must(f.Reschedule(f.ctx, first.ID, f.now().Add(time.Hour)))
	f.must(f.Reschedule(f.ctx, first.ID, f.now().Add(time.Minute)))
	f.maintain()
	f.wantClaim()
	f.must(f.Retry(f.ctx, first.ID))
	f.complete(f.wantClaim(1)...)

	// One that was only handed it does not.
	f.must(f.Reschedule(f.ctx, ids[1].ID, f.now().Add(time.Minute)))
	f.maintain()
	f.wantOneByOne(3)
}

func TestPlainCallsSeeACommittedChange(t *testing.T) {
	f := stillFixture(t)
	dead := f.wantAdded(numbered(0, ""))
	f.bury("q")
	ids := f.enqueue(numberedRange(1, 4, "")...)
	cancel := func(id int64) { f.must(f.cancelling(id).Commit(f.ctx)) }

	cancel(ids[0].ID)
	f.wantErr(f.Cancel(f.ctx, ids[0].ID), impl.ErrWrongState)
	cancel(ids[1].ID)
	f.wantErr(f.Move(f.ctx, ids[1].ID, "other"), impl.ErrWrongState)
	cancel(dead)
	redriven, err := f.Redrive(f.ctx, dead)
	f.must(err)
	wantEqual(f, "redriven", redriven, 0)
	f.must(f.Reschedule(f.ctx, ids[2].ID, f.now().Add(time.Hour)))
	f.must(f.Retry(f.ctx, ids[2].ID))
	f.must(f.Reschedule(f.ctx, ids[3].ID, f.now().Add(time.Hour)))
	page, err := f.Jobs(f.ctx, impl.JobFilter{State: impl.StateScheduled})
	f.must(err)
	wantEqual(f, "scheduled jobs listed", len(page.Jobs), 1)
	f.wantClaim(3)
}

func TestControlFromSQL(t *testing.T) {
	f := stillFixture(t)
	ids := f.enqueue(numberedRange(1, 520, "")...)
	other := f.enqueue(inQueue("other", numbered(1, "")))[0].ID
	call := func(role *fixture, sql string, args ...any) bool {
		return queryOne[bool](role, `SELECT braid.`+sql, args...)
	}

	_, err := f.asNewRole(`SELECT braid.grant_enqueue('%s')`).pool.Exec(f.ctx, `SELECT braid.cancel($1)`, ids[0].ID)
	f.wantCode(err, "42501")
	operator := f.asNewRole(`SELECT braid.grant_control('%s')`)
	_, err = operator.Enqueue(f.ctx, numbered(0, ""))
	f.wantCode(err, "42501")
	_, err = operator.pool.Exec(f.ctx, `SELECT braid.reschedule($1, NULL)`, ids[0].ID)
	f.wantCode(err, "22023")
	wantEqual(f, "answers", []bool{
		call(operator, `retry($1)`, ids[0].ID), call(operator, `reschedule($1, 'infinity')`, ids[0].ID), call(operator, `retry($1)`, ids[0].ID),
		call(operator, `cancel($1)`, ids[1].ID), call(operator, `cancel($1)`, ids[1].ID), call(operator, `cancel(NULL)`), call(operator, `cancel(7)`),
	}, []bool{false, true, true, true, false, false, false})
	operator.commitControl(pgx.ReadCommitted, func(tx pgx.Tx) error { return operator.CancelTx(f.ctx, tx, other) })

	// More jobs than there are flags, and than one pass applies.
	wantEqual(f, "cancelled", queryOne[int](f, `SELECT sum(braid.cancel(id)::integer) FROM braid.jobs WHERE args::text::integer > 3`), 517)
	reader := f.asNewRole(`GRANT USAGE ON SCHEMA braid TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA braid TO %[1]s`)
	reader.wantState(other, impl.StateCancelled)
	_, err = reader.Counts(f.ctx, "q")
	f.must(err)
	_, err = f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["default_transaction_read_only"] = "on" }).Counts(f.ctx, "q")
	f.must(err)
	f.wantChanges(520)
	f.maintain()
	f.wantChanges(19)
	f.maintain()
	f.wantChanges(0)
	f.wantClaim(1, 3)
}

// onlyQueries is a wrapper that hides whether it is a transaction.
type onlyQueries struct{ impl.SQLTx }

func TestControlThroughDatabaseSQL(t *testing.T) {
	f := stillFixture(t)
	db := stdlib.OpenDBFromPool(f.pool)
	defer db.Close()
	ids := f.enqueue(numbered(1, ""), numbered(2, ""), delayedBy(time.Hour, numbered(3, "")))
	producer, err := impl.New(nil)
	f.must(err)

	conn, err := db.Conn(f.ctx)
	f.must(err)
	defer conn.Close()
	for _, none := range []impl.SQLTx{db, conn, nil, (*sql.Tx)(nil)} {
		f.wantErr(producer.CancelSQLTx(f.ctx, none, ids[0].ID), impl.ErrInvalid)
		_, err = f.EnqueueSQLTx(f.ctx, none, numbered(4, ""))
		f.wantErr(err, impl.ErrInvalid)
	}

	tx, err := db.BeginTx(f.ctx, nil)
	f.must(err)
	defer func() { _ = tx.Rollback() }()
	f.wantErr(producer.CancelSQLTx(f.ctx, tx, 99), impl.ErrNotFound)
	f.must(errors.Join(producer.CancelSQLTx(f.ctx, tx, ids[0].ID), producer.RescheduleSQLTx(f.ctx, tx, ids[1].ID, f.now().Add(time.Hour)),
		producer.RetrySQLTx(f.ctx, onlyQueries{tx}, ids[2].ID), tx.Commit()))
	f.wantCounts(map[impl.State]int64{impl.StateCancelled: 1, impl.StateScheduled: 1, impl.StateReady: 1})
	f.wantClaim(3)
}
