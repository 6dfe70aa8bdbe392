package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/check/conformance"
)

// queue is the one that rows.sql watches.
const queue = "q"

// A role makes one move.
type role = func(*client)

// oneOf makes any one of the moves. Naming one twice makes it likelier.
func oneOf(moves ...role) role { return func(c *client) { moves[c.IntN(len(moves))](c) } }

func pick[T any](c *client, choices ...T) T { return choices[c.IntN(len(choices))] }

func nothing(pgx.Tx) {}

func plainJob(maxAttempts int) impl.NewJob {
	return impl.NewJob{Queue: queue, Kind: "k", MaxAttempts: maxAttempts}
}

func keyedJob(hash, maxAttempts int) impl.NewJob {
	return impl.NewJob{Queue: queue, Kind: "k", MaxAttempts: maxAttempts, Key: conformance.KeyLike(hash, []int{keyModulus})}
}

// producer enqueues by itself, or in a transaction that may write to a stale slot, be slow to commit or roll back.
func producer(newJob func(*client) impl.NewJob) role {
	some := func(c *client) []impl.NewJob { return []impl.NewJob{newJob(c), newJob(c)}[:pick(c, 1, 1, 2)] }
	return func(c *client) {
		if c.IntN(4) == 0 {
			c.enqueue(some(c)...)
			return
		}
		tx := c.begin()
		if c.IntN(2) == 0 {
			c.exec(tx, `SELECT set_config('record.slot', slot::text, true) FROM braid.slots WHERE sealed_packs IS NOT NULL LIMIT 1`)
		}
		for range pick(c, 1, 1, 1, 2) {
			c.enqueueIn(tx, some(c)...)
		}
		if c.IntN(2) == 0 {
			c.exec(tx, "SET CONSTRAINTS ALL IMMEDIATE")
			c.exec(tx, "CALL record.dawdle($1)", pick(c, 1, 20))
		}
		c.end(pick(c, tx.Commit, tx.Commit, tx.Commit, tx.Commit, tx.Rollback))
	}
}

// worker claims, and reports on attempts that it has held for a while.
func worker(queues func(*client) string, reports ...role) role {
	return func(c *client) {
		if len(c.held) > 0 {
			oneOf(reports...)(c)
		}
		if len(c.held) < 4 {
			c.claim(queues(c), 1+c.IntN(3), pick(c, shortLease, longLease))
		}
	}
}

func theQueue(*client) string { return queue }

var errPlanned = errors.New("planned")

func complete(c *client)   { c.complete(1 + c.IntN(3)) }
func completeTx(c *client) { c.completeIn(nothing, nothing) }
func extend(c *client)     { c.extend(1 + c.IntN(2)) }
func retry(c *client)      { c.failWith(impl.RetryAfter(errPlanned, time.Microsecond)) }
func wait(c *client)       { c.failWith(impl.Wait(time.Microsecond)) }

func cancel(c *client) { c.must(c.Cancel(c.ctx, c.recentJob()), impl.ErrWrongState, impl.ErrNotFound) }

func (c *client) promote() { c.step("SELECT braid.run_due('promote', 500, 0)") }

func placeOne(c *client) { c.step("SELECT braid.place_queue(braid.queue_id($1), 1)", queue) }

func rescueAndPromote(c *client) {
	c.rescue()
	c.promote()
}

const ringSlots = 4

func (c *client) rotate()       { c.step("SELECT braid.rotate()") }
func (c *client) seal(slot int) { c.step("SELECT braid.seal($1)", slot) }
func (c *client) carry(slot, to int) {
	c.step("SELECT braid.carry($1, $2, 0, $3)", slot, to, gatePatienceMS)
}

// reclaim carries a slot's backlog anywhere and seals it. The prune comes in a later move, so that others come between.
func reclaim(c *client) {
	var slot int
	c.must(c.pool.QueryRow(c.ctx, "SELECT braid.current_slot()").Scan(&slot))
	if c.IntN(2) == 0 {
		c.step("SELECT braid.prune(slot, $1) FROM (SELECT slot FROM braid.slots WHERE sealed_packs IS NOT NULL ORDER BY sealed_at LIMIT 1) s", gatePatienceMS)
	}
	if c.IntN(2) == 0 {
		c.rotate()
	} else {
		slot = (slot + 1 + c.IntN(ringSlots-1)) % ringSlots
	}
	c.step("SELECT braid.place_queue(braid.queue_id(min(queue)), 1000) FROM braid.queue_meta")
	c.carry(slot, (slot+1+c.IntN(ringSlots-1))%ringSlots)
	c.step("SELECT braid.seal(slot) FROM braid.slot_sizes WHERE slot = $1 AND pack_bytes > 0", slot)
}

func (c *client) width() int {
	settings, err := c.Queue(c.ctx, queue)
	c.must(err)
	return settings.Width
}

func (c *client) setWidth(width int) {
	c.must(c.SetShards(c.ctx, queue, width))
	c.tick()
}

func lowerWidth(c *client) { c.setWidth(max(c.width()-1, 1)) }
func anyWidth(c *client)   { c.setWidth(pick(c, 1, 2, 3, 4, 6)) }

func anyKey(c *client) impl.NewJob { return keyedJob(pick(c, 0, 1, 5, 10, 11), 2) }

func schedule(c *client) {
	job := anyKey(c)
	job.Delay = 20 * time.Millisecond
	c.enqueue(job)
}

func moveIn(c *client) {
	job := anyKey(c)
	job.Queue = "source"
	if enqueued, err := c.Enqueue(c.ctx, job); c.must(err) {
		c.must(c.Move(c.ctx, enqueued[0].ID, queue))
	}
}

func moveOut(c *client) {
	c.must(c.Move(c.ctx, c.recentJob(), "elsewhere"), impl.ErrWrongState, impl.ErrNotFound, impl.ErrInvalid)
}

// These are LockOrder's two queues, in id order, as watch_locks.sql names them.
const queue1, queue2 = "b", "a"

func eitherQueue(c *client) string { return pick(c, queue1, queue2) }

func lockJob(c *client) impl.NewJob {
	return impl.NewJob{Queue: eitherQueue(c), Kind: "k", Key: strconv.Itoa(c.IntN(4)), MaxAttempts: 1 + c.IntN(2)}
}

func (c *client) writeAccount(tx pgx.Tx) { c.exec(tx, "CALL record.write_account()") }

// caller is an application, which takes its own row before an enqueue or after the stamp.
func caller(c *client) {
	tx, jobs := c.begin(), []impl.NewJob{lockJob(c), lockJob(c)}
	if c.IntN(2) == 0 {
		jobs[0].Unique = &impl.Unique{Key: strconv.Itoa(c.IntN(4)), UntilEnded: c.IntN(2) == 0}
		c.writeAccount(tx)
		c.enqueueIn(tx, jobs...)
	} else {
		c.enqueueIn(tx, jobs...)
		c.exec(tx, "SET CONSTRAINTS ALL IMMEDIATE")
		c.writeAccount(tx)
	}
	c.end(tx.Commit)
}

// completeWithRow takes the application's row on the side that LockOrder has for the job's queue.
func completeWithRow(c *client) {
	if c.held[0].Queue == queue1 {
		c.completeIn(c.writeAccount, nothing)
	} else {
		c.completeIn(nothing, c.writeAccount)
	}
}

func toggleStrict(c *client) {
	c.must(c.UpdateQueue(c.ctx, queue2, func(s *impl.QueueSettings) { s.Strict = !s.Strict }))
}

func moveQueue(c *client) {
	_, err := c.MoveQueue(c.ctx, queue2, queue1, nil)
	c.must(err)
}

// buryAndDispose makes a dead job, and redrives or discards it.
func buryAndDispose(c *client) {
	id := c.held[0].ID
	c.failWith(impl.Permanent(errPlanned))
	_, err := pick(c, c.Redrive, c.Discard)(c.ctx, id)
	c.must(err)
}
