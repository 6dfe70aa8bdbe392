package enginetest

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/braid/braid/impl"
)

func TestLaneFIFONeverSkipsASlowCommit(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		slow := f.begin(level)
		f.enqueueTx(slow, numbered(2, ""))
		f.execIn(slow, `SELECT braid.enqueue('q', 'k', '3')`)
		f.enqueueTx(slow, numberedRange(4, 150, "")...)

		// The open transaction delays no one, and the lane is created and written behind its snapshot.
		f.impatient().enqueue(numbered(1, ""))
		f.complete(f.wantClaim(1)...)
		f.must(slow.Commit(f.ctx))
		f.wantClaim(counting(2, 150)...)
	})
}

func TestLaneFIFOLeavesNoGapForACommitThatFails(t *testing.T) {
	f := stillFixture(t).impatient()
	f.enqueue(numbered(1, ""))
	failing := f.begin(pgx.ReadCommitted)
	f.enqueueTx(failing, numbered(9, ""))
	f.beginCommit(failing)
	f.enqueue(numbered(2, ""))
	f.wantClaim(1, 2)
	f.must(failing.Rollback(f.ctx))
	f.enqueue(numbered(3, ""))
	wantEqual(f, "the next place", f.wantClaim(3)[0].LaneSeq, 3)
}

func TestLaneFIFOInATransactionThatResetsItsSettings(t *testing.T) {
	f := stillFixture(t)
	resetting := f.begin(pgx.ReadCommitted)
	f.enqueueTx(resetting, numbered(2, ""))
	f.execIn(resetting, `RESET ALL`)
	f.enqueueTx(resetting, numbered(3, ""), atPriority(3, numbered(5, "")))
	f.execIn(resetting, `RESET ALL`)
	f.enqueue(numbered(1, ""))
	f.must(resetting.Commit(f.ctx))
	f.enqueue(numbered(4, ""))
	f.wantClaim(1, 2, 3, 4, 5)
}

func TestNoLossThroughRollbacksAndSavepoints(t *testing.T) {
	f := stillFixture(t)
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, numbered(9, ""), numbered(9, ""))
	f.beginCommit(tx)
	f.must(tx.Rollback(f.ctx))

	tx = f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, numbered(1, ""))
	f.execIn(tx, `SAVEPOINT a`)
	f.enqueueTx(tx, numbered(9, ""), atPriority(1, numbered(9, "")))
	f.beginCommit(tx)
	f.execIn(tx, `ROLLBACK TO a`)
	f.enqueueTx(tx, numbered(2, ""))
	f.execIn(tx, `SAVEPOINT b; SELECT braid.enqueue('q', 'k', '3'); RELEASE b`)
	f.must(tx.Commit(f.ctx))
	f.enqueue(numbered(4, ""))
	f.wantClaim(1, 2, 3, 4)
	f.wantCounts(map[impl.State]int64{impl.StateRunning: 4})
}

// Two transactions write to two lanes in opposite orders, call by call, and neither waits at any point.
func TestNoDeadlockOverLanesWrittenInOppositeOrders(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		f = f.impatient()
		second := f.another(impl.WithSchema("second"))
		f.must(second.Migrate(f.ctx))
		for _, prefix := range []string{`SELECT 1`, `SET CONSTRAINTS ALL IMMEDIATE`} {
			for _, prepared := range []bool{false, true} {
				forwards, backwards := f.begin(level), f.begin(level)
				calls := []func(pgx.Tx){
					func(tx pgx.Tx) { f.enqueueTx(tx, numbered(1, "")) },
					func(tx pgx.Tx) { f.execIn(tx, `SELECT braid.enqueue('q', 'k', '2', priority => 3)`) },
					func(tx pgx.Tx) {
						f.enqueueTx(tx, inQueue("other", numbered(3, "a")), inQueue("other", numbered(4, "a")))
					},
					func(tx pgx.Tx) { second.enqueueTx(tx, numbered(5, "")) },
				}
				for _, tx := range []pgx.Tx{forwards, backwards} {
					f.execIn(tx, `SET LOCAL braid_tx.notify = off;`+prefix)
				}
				for i := range calls {
					calls[i](forwards)
					calls[len(calls)-1-i](backwards)
				}
				if prepared {
					commitForwards, commitBackwards := f.prepare(forwards), f.prepare(backwards)
					commitBackwards()
					commitForwards()
				} else {
					f.beginCommit(forwards)
					f.must(errors.Join(backwards.Commit(f.ctx), forwards.Commit(f.ctx)))
				}
				f.wantClaim(1, 1, 2, 2)
				wantEqual(f, "the other queue", numbersOf(f.claimFrom("other", 10)), []int{3, 4, 3, 4})
				second.wantClaim(5, 5)
			}
		}
	})
}

// The waiter enqueues first, and still follows the transaction that it waited for.
func TestLaneFIFOAndNoDeadlockWithTheCallersRowLocks(t *testing.T) {
	f := stillFixture(t)
	f.exec(`CREATE TABLE accounts (id integer PRIMARY KEY); INSERT INTO accounts VALUES (1);
		CREATE TABLE postings (account integer REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)`)
	for wantsTheRow, overlaps := range map[string]bool{
		`SELECT FROM accounts FOR UPDATE`: false,
		`INSERT INTO postings VALUES (1)`: true, // waits in a deferred check, so its commit has begun
	} {
		holder, waiter := f.begin(pgx.ReadCommitted), f.begin(pgx.ReadCommitted)
		f.execIn(holder, `SELECT FROM accounts FOR UPDATE`)
		f.enqueueTx(waiter, numbered(2, ""))
		wait := f.spawn(func() error {
			_, err := waiter.Exec(f.ctx, wantsTheRow)
			return errors.Join(err, waiter.Commit(f.ctx))
		})
		f.awaitBlocked(1)
		f.enqueueTx(holder, numbered(1, ""))
		f.must(holder.Commit(f.ctx))
		f.must(wait())
		claimed := numbersOf(f.claim(10))
		if overlaps {
			slices.Sort(claimed)
		}
		wantEqual(f, "claimed after "+wantsTheRow, claimed, []int{1, 2})
	}
}

func TestNoDeadlockOrConflictBetweenALanesFirstProducers(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		first, second, neighbour := f.begin(level), f.begin(level), f.begin(level)
		f.enqueueTx(first, numbered(1, ""))
		f.enqueueTx(second, numbered(2, ""))
		f.enqueueTx(neighbour, atPriority(3, numbered(3, "")))
		f.beginCommit(first)
		f.must(second.Commit(f.impatient().ctx))
		f.must(neighbour.Commit(f.impatient().ctx))
		f.must(first.Commit(f.ctx))
		f.wantClaim(1, 2, 3)
	})
}

func TestNoDeadlockWithAnOperatorsOpenTransaction(t *testing.T) {
	f := stillFixture(t).impatient()
	for range 2 { // the queue's row is inserted the first time, and updated the second
		operator := f.begin(pgx.ReadCommitted)
		f.execIn(operator, setWidthStatement)
		f.enqueue(inQueue("ledger", numbered(1, keyOn(3, 8))))
		wantEqual(f, "claimed", numbersOf(f.consume("ledger", 10)), []int{1})
		f.must(operator.Commit(f.ctx))
	}
}

// frozenConn sends one more request after it is frozen, and then nothing until it thaws.
type frozenConn struct {
	net.Conn
	writes *atomic.Int32 // negative until frozen
	thaw   <-chan struct{}
}

func (c frozenConn) Write(p []byte) (int, error) {
	if c.writes.Load() >= 0 && c.writes.Add(1) > 1 {
		<-c.thaw
	}
	return c.Conn.Write(p)
}

func TestNoDeadlockBehindAProducerThatFreezesAfterSending(t *testing.T) {
	f := stillFixture(t)
	var writes atomic.Int32
	writes.Store(-1)
	producer := f.reconnect(func(c *pgxpool.Config) {
		c.MaxConns = 1
		c.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
		c.ConnConfig.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, conn net.Conn) (net.Conn, error) {
			return frozenConn{conn, &writes, f.ctx.Done()}, nil
		}
	})
	producer.enqueue(numbered(1, "")) // which prepares its statements
	writes.Store(0)
	f.must(producer.spawnEnqueue(f.ctx, numbered(2, ""))())
	f.enqueue(numbered(3, ""))
	f.wantClaim(1, 2, 3)
}

func TestNoLossWithTriggersTurnedOffForReplication(t *testing.T) {
	f := stillFixture(t)
	tx := f.begin(pgx.ReadCommitted)
	f.execIn(tx, `SET LOCAL session_replication_role = replica; SELECT braid.enqueue('q', 'k', '1')`)
	f.enqueueTx(tx, numbered(2, ""), numbered(3, ""))
	f.must(tx.Commit(f.ctx))
	f.wantClaim(1, 2, 3)
}

func TestNoDeadlockAProducerHoldsNoLockThatAnyoneWaitsFor(t *testing.T) {
	f := stillFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Strict, s.Width = true, 4 })
	db := stdlib.OpenDBFromPool(f.pool)
	defer db.Close()
	jobs := append(acrossKeys(1, 300, 10), inQueue("new", numbered(0, "")), delayedBy(time.Hour, numbered(0, "")))

	fromGo, fromSQL := f.begin(pgx.ReadCommitted), f.begin(pgx.ReadCommitted)
	f.enqueueTx(fromGo, jobs...)
	f.enqueueTx(fromGo, jobs[0])
	f.beginCommit(fromGo)
	f.execIn(fromSQL, `SELECT braid.enqueue('q', 'k', ordering_key => 'a'), braid.enqueue('newer', 'k')`)
	f.beginCommit(fromSQL)
	standard, err := db.BeginTx(f.ctx, nil)
	f.must(err)
	defer func() { f.must(standard.Rollback()) }()
	_, err = f.EnqueueSQLTx(f.ctx, standard, jobs...)
	f.must(err)
	_, err = standard.ExecContext(f.ctx, `SET CONSTRAINTS ALL IMMEDIATE`)
	f.must(err)

	const locks = ` FROM pg_locks WHERE pid <> pg_backend_pid() AND pid IN (
		SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend')`
	wantEqual(f, "producers that have stamped", queryOne[int](f, `SELECT count(*)`+locks+
		` AND relation = 'braid.arrivals'::regclass AND mode = 'RowExclusiveLock'`), 3)
	wantEqual(f, "their locks", queryAll[string](f, `SELECT DISTINCT locktype || ' ' || mode`+locks+` ORDER BY 1`), []string{
		"relation AccessShareLock", "relation RowExclusiveLock", "transactionid ExclusiveLock", "virtualxid ExclusiveLock",
	})
}

func TestNoDeadlockAProducerWaitsForNoneOfTheWorkersLocks(t *testing.T) {
	f := stillFixture(t).impatient()
	f.execIn(f.begin(pgx.ReadCommitted), `SELECT braid.close_gate(100), braid.lock_places(braid.queue_id('q')), braid.lock_queue(braid.queue_id('q')),
		pg_advisory_xact_lock(braid.claim_lock_key(braid.lane_id('q', 2, 0)))`)
	f.enqueue(numbered(1, ""))
	f.enqueue(numbered(2, "a"), numbered(3, ""))
	f.exec(`SELECT braid.enqueue('q', 'k')`)
	f.wantCounts(map[impl.State]int64{impl.StateReady: 4})
}

func TestACommitNotifiesUnlessTheTransactionAsksNotTo(t *testing.T) {
	f := stillFixture(t)
	listener, err := pgx.ConnectConfig(f.ctx, f.pool.Config().ConnConfig)
	f.must(err)
	defer listener.Close(f.ctx)
	_, err = listener.Exec(f.ctx, `LISTEN `+queryOne[string](f, `SELECT braid.channel()`))
	f.must(err)

	f.exec(`BEGIN; SET LOCAL braid_tx.notify = off; SELECT braid.enqueue('quiet', 'k'); COMMIT`)
	f.exec(`SELECT braid.enqueue('loud', 'k')`)
	notification, err := listener.WaitForNotification(f.impatient().ctx)
	f.must(err)
	wantEqual(f, "the first notification", notification.Payload, "qloud")
	wantEqual(f, "jobs of the quiet queue", len(f.claimFrom("quiet", 10)), 1)
}
