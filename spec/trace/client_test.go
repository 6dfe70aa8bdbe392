package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

const (
	// A short lease has expired by the next call, and a long one never does.
	shortLease, longLease = time.Microsecond, time.Hour
	gatePatienceMS        = 200
)

// client is one connection, and all that it was told.
type client struct {
	*impl.Client
	*rand.Rand
	race  *race
	ctx   context.Context
	pool  *pgxpool.Pool
	notes []note
	held  []attempt
}

type attempt struct {
	*impl.RawJob
	lease time.Duration
}

func (c *client) notice(_ *pgconn.PgConn, n *pgconn.Notice) {
	if n.SeverityUnlocalized == "INFO" {
		var told note
		c.must(json.Unmarshal([]byte(n.Message), &told))
		c.notes = append(c.notes, told)
	}
}

// must fails the run, and ends it, unless err is nil or is one of the refusals.
func (c *client) must(err error, refusals ...error) bool {
	if err != nil && !slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		c.race.fail(err)
	}
	return err == nil
}

func (c *client) note(what string) {
	_, err := c.pool.Exec(c.ctx, "SELECT record.note($1)", what)
	c.must(err)
}

// tick shows that this client's last transaction has ended. The sooner it comes, the less freedom TLC has.
func (c *client) tick() { c.note("tick") }

// answer adds what a call returned to the notes of its transaction.
func (c *client) answer(what string, j *impl.RawJob) {
	last := c.notes[len(c.notes)-1]
	c.notes = append(c.notes, note{
		What: what, Tx: last.Tx, Statement: last.Statement, Tick: last.Tick,
		ID: j.ID, Lane: int64(j.Shard), LaneSeq: int(j.LaneSeq), Attempt: j.Attempt,
	})
}

// begin opens a caller's transaction. It does so after another client has failed too, so that a move needs no way out.
func (c *client) begin() pgx.Tx {
	tx, err := c.pool.Begin(context.WithoutCancel(c.ctx))
	if err != nil {
		panic(err)
	}
	c.exec(tx, "SELECT record.note('caller')")
	return tx
}

func (c *client) end(commitOrRollback func(context.Context) error) {
	c.must(commitOrRollback(c.ctx))
	c.tick()
}

func (c *client) exec(tx pgx.Tx, sql string, args ...any) {
	_, err := tx.Exec(c.ctx, sql, args...)
	c.must(err)
}

// step calls the engine's SQL as the Go client does. That offers the parts of maintenance only as a whole.
func (c *client) step(sql string, args ...any) {
	options := pgx.TxOptions{BeginQuery: "BEGIN; SELECT braid.open_step()"}
	c.must(pgx.BeginTxFunc(c.ctx, c.pool, options, func(tx pgx.Tx) error {
		_, err := tx.Exec(c.ctx, sql, args...)
		return err
	}))
	c.tick()
}

func (c *client) enqueue(jobs ...impl.NewJob) {
	enqueued, err := c.Enqueue(c.ctx, jobs...)
	c.must(err)
	c.tick()
	c.race.remember(enqueued)
}

func (c *client) enqueueIn(tx pgx.Tx, jobs ...impl.NewJob) {
	enqueued, err := c.EnqueueTx(c.ctx, tx, jobs...)
	c.must(err)
	c.race.remember(enqueued)
}

func (c *client) claim(queue string, most int, lease time.Duration) {
	jobs, err := c.Claim(c.ctx, queue, impl.ClaimOptions{Max: most, Lease: lease})
	c.must(err)
	for _, j := range jobs {
		c.answer("claimed", j)
		c.held = append(c.held, attempt{j, lease})
	}
	c.tick()
}

// report makes a call with up to n of the attempts that this client holds, and returns those that it had not lost.
func (c *client) report(n int, success string, call func(...impl.Lease) error) (kept []attempt) {
	taken := slices.Clone(c.held[:min(n, len(c.held))])
	if c.held = c.held[len(taken):]; len(taken) == 0 {
		return nil
	}
	var leases []impl.Lease
	for _, a := range taken {
		leases = append(leases, a.Lease)
	}
	err, lost := call(leases...), &impl.LeaseLostError{}
	c.must(err, impl.ErrLeaseLost)
	errors.As(err, &lost)
	for _, a := range taken {
		if slices.Contains(lost.Jobs, a.ID) {
			c.answer("lost", a.RawJob)
		} else {
			c.answer(success, a.RawJob)
			kept = append(kept, a)
		}
	}
	c.tick()
	return kept
}

// distinct returns how many of the first attempts are of different jobs, since a refusal names only the job.
func (c *client) distinct(most int) (n int) {
	for n < min(most, len(c.held)) && !slices.ContainsFunc(c.held[:n], func(a attempt) bool { return a.ID == c.held[n].ID }) {
		n++
	}
	return n
}

func (c *client) complete(most int) {
	c.report(c.distinct(most), "won", func(leases ...impl.Lease) error { return c.Complete(c.ctx, leases...) })
}

func (c *client) extend(most int) {
	kept := c.report(c.distinct(most), "extended", func(leases ...impl.Lease) error { return c.Extend(c.ctx, leases...) })
	c.held = append(c.held, kept...)
}

func (c *client) failWith(cause error) {
	c.report(1, "won", func(leases ...impl.Lease) error {
		if _, err := c.Callback(c.ctx, leases[0]); err != nil {
			return err
		}
		return c.Fail(c.ctx, leases[0], cause)
	})
}

// completeIn completes in a caller's transaction. With a short lease the server would soon end that for idling.
func (c *client) completeIn(before, after func(pgx.Tx)) {
	if len(c.held) == 0 || c.held[0].lease == shortLease {
		return
	}
	c.report(1, "won", func(leases ...impl.Lease) error {
		tx := c.begin()
		before(tx)
		if err := c.CompleteTx(c.ctx, tx, leases[0]); err != nil {
			return errors.Join(err, tx.Rollback(c.ctx))
		}
		after(tx)
		return tx.Commit(c.ctx)
	})
}

func (c *client) rescue() {
	_, err := c.Rescue(c.ctx)
	c.must(err)
	c.tick()
}

func (c *client) maintain() {
	_, err := c.Maintain(c.ctx)
	c.must(err)
}
