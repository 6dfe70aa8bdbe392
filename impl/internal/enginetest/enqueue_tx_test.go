package enginetest

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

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

func TestLaneFIFOHoldsALaterPlaceBackUntilTheEarlierCommits(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	for _, commits := range []bool{true, false} {
		early := f.begin(pgx.ReadCommitted)
		f.enqueueTx(early, numbered(2, ""))
		f.publishEarly(early)
		later := f.spawnEnqueue(f.ctx, numbered(3, ""))
		f.awaitBlocked(1)
		if commits {
			f.impatient().wantClaim(1)
			f.must(early.Commit(f.ctx))
			f.must(later())
			f.wantClaim(2, 3)
		} else {
			f.must(early.Rollback(f.ctx))
			f.must(later())
			wantEqual(f, "the place after the gap", f.wantClaim(3)[0].LaneSeq, 5)
		}
	}
}

func TestLaneFIFOInATransactionThatResetsItsSettings(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	early, resetting := f.begin(pgx.ReadCommitted), f.begin(pgx.ReadCommitted)
	f.enqueueTx(early, numbered(2, ""))
	f.publishEarly(early)
	f.enqueueTx(resetting, numbered(3, ""))
	f.execIn(resetting, `RESET ALL`)
	f.enqueueTx(resetting, atPriority(3, numbered(4, "")))
	wait := f.spawnCommit(resetting)
	f.awaitBlocked(1)
	f.must(early.Commit(f.ctx))
	f.must(wait())
	f.wantClaim(1, 2, 3, 4)
}

func TestNoLossThroughRollbacksAndSavepoints(t *testing.T) {
	f := stillFixture(t)
	// The lane and the queue are created, and then rolled back.
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, numbered(9, ""), numbered(9, ""))
	f.publishEarly(tx)
	f.must(tx.Rollback(f.ctx))

	tx = f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, numbered(1, ""))
	f.execIn(tx, `SAVEPOINT a`)
	f.enqueueTx(tx, numbered(9, ""), atPriority(1, numbered(9, "")))
	f.publishEarly(tx)
	f.execIn(tx, `ROLLBACK TO a`)
	f.enqueueTx(tx, numbered(2, ""))
	f.execIn(tx, `SAVEPOINT b; SELECT braid.enqueue('q', 'k', '3'); RELEASE b`)
	f.must(tx.Commit(f.ctx))
	f.enqueue(numbered(4, ""))
	f.wantClaim(1, 2, 3, 4)
	f.wantCounts(map[impl.State]int64{impl.StateRunning: 4})
}

func TestNoDeadlockOverLanesTakenInOppositeOrders(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		var forwards, backwards []impl.NewJob
		for priority := 1; priority <= 3; priority++ {
			forwards = append(forwards, atPriority(priority, numbered(priority, "")))
			backwards = append(backwards, atPriority(4-priority, numbered(4-priority, "")))
		}
		f.enqueue(forwards...)
		// With the middle lane taken, producers that went by call order would each hold an end and want the other.
		middle := f.begin(pgx.ReadCommitted)
		f.enqueueTx(middle, forwards[1])
		f.publishEarly(middle)
		var waits []func() error
		for _, jobs := range [][]impl.NewJob{forwards, backwards} {
			tx := f.begin(level)
			for _, job := range jobs {
				f.enqueueTx(tx, job)
			}
			waits = append(waits, f.spawnCommit(tx), f.spawnEnqueue(f.ctx, jobs...))
		}
		f.awaitBlocked(4)
		f.must(middle.Rollback(f.ctx))
		for _, wait := range waits {
			f.must(wait())
		}
		f.wantClaim(1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3)
	})
}

func TestNoDeadlockWithTheCallersRowLocks(t *testing.T) {
	f := stillFixture(t)
	f.exec(`CREATE TABLE accounts (id integer PRIMARY KEY); INSERT INTO accounts VALUES (1);
		CREATE TABLE postings (account integer REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)`)
	for _, wantsTheRow := range []string{
		`SELECT FROM accounts FOR UPDATE`,
		`INSERT INTO postings VALUES (1)`, // waits in the commit, in a check queued after the enqueue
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
		f.wantClaim(1, 2)
	}
}

func TestNoDeadlockOrConflictBetweenALanesFirstProducers(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		first, second, neighbour := f.begin(level), f.begin(level), f.begin(level)
		f.enqueueTx(first, numbered(1, ""))
		f.enqueueTx(second, numbered(2, ""))
		f.enqueueTx(neighbour, atPriority(3, numbered(3, "")))
		f.publishEarly(first)
		wait := f.spawnCommit(second)
		f.awaitBlocked(1)
		f.must(neighbour.Commit(f.impatient().ctx)) // the queue is still being created, but this lane is free
		f.must(first.Commit(f.ctx))
		f.must(wait())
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

func TestNoDeadlockExceptionAPreparedTransactionHoldsItsLanes(t *testing.T) {
	f := stillFixture(t)
	name := rand.Text()
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, numbered(2, ""))
	f.execIn(tx, `PREPARE TRANSACTION '`+name+`'`)

	later := f.spawnEnqueue(f.ctx, numbered(3, ""))
	f.awaitBlocked(1)
	wantEqual(f, "the blocker, where 0 stands for a prepared transaction", queryAll[int](f,
		`SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE datname = current_database()`), []int{0})
	f.impatient().enqueue(atPriority(1, numbered(1, "")))
	f.wantClaim(1)

	f.exec(`COMMIT PREPARED '` + name + `'`)
	f.must(later())
	f.wantClaim(2, 3)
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

// Where one lock order cannot cover a transaction, the server refuses one of two and the other's jobs are whole.
func TestNoDeadlockExceptionsEndInARefusal(t *testing.T) {
	f := stillFixture(t)
	f.must(f.another(impl.WithSchema("second")).Migrate(f.ctx))
	const first = `SELECT braid.enqueue('q', 'k', '1');`
	for _, exception := range []struct{ prefix, second string }{
		{`SET CONSTRAINTS ALL IMMEDIATE;`, `SELECT braid.enqueue('other', 'k');`},
		{``, `SELECT second.enqueue('q', 'k');`},
	} {
		holder := f.begin(pgx.ReadCommitted)
		f.execIn(holder, first)
		f.publishEarly(holder)
		var waits []func() error
		for _, calls := range []string{first + exception.second, exception.second + first} {
			waits = append(waits, f.spawn(func() error {
				_, err := f.pool.Exec(f.ctx, exception.prefix+calls)
				return err
			}))
			f.awaitBlocked(len(waits))
		}
		f.must(holder.Rollback(f.ctx))
		f.wantCode(errors.Join(waits[0](), waits[1]()), "40P01")
		f.wantClaim(1)
	}
}
