package main

import (
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/check/mutants"
)

// scenario is how histories of one spec are made.
type scenario struct {
	spec      string
	setup     string
	recorders []string
	events    func([]transaction) []event
	roles     []role // a client for each
	drains    bool
	// floors are what the concurrent part must reach, in the terms of count.
	floors []string
	traps  []trap
}

// A trap is a few calls that show a fault every time. They also open each race on the sound engine.
type trap struct {
	fault     mutants.Fault
	calls     func(a, b *client)
	rejection string // a pattern
}

func listed(name string) mutants.Fault {
	fault, ok := mutants.Named(name)
	if !ok {
		panic("there is no fault " + name)
	}
	return fault
}

// slotLockLetGo leaves each transaction's requests as they were. Only two that overlap can show it.
var slotLockLetGo = mutants.Fault{Name: "slot-lock-let-go", Edits: []mutants.Edit{
	{Function: "complete_in_tx", Old: "v_locked boolean :=", New: "--"},
	{Function: "complete_in_tx", Old: "CASE p_slot", New: `
		BEGIN
		  PERFORM pg_advisory_xact_lock_shared(braid.lock_space(), braid.slot_lock_number(p_slot));
		  RAISE no_data_found;
		EXCEPTION WHEN no_data_found THEN
		END;
		CASE p_slot`},
}}

var scenarios = []scenario{storage, shardedPrune, keyOrder, lockOrder}

var ringFloors = []string{
	"Rotate", "Carry with receipts", "Seal of entries", "Prune of entries", "PruneBlocked",
	"Carry beside Claim", "Seal beside Claim", "Claim beside Claim", "Commit beside Commit", "Commit beside Place", "Place of a slow commit",
}

var storage = scenario{
	spec:      "SegmentedStorage",
	recorders: []string{"testdata/rows.sql"},
	events:    laneEvents,
	roles: slices.Concat(
		slices.Repeat([]role{producer(func(c *client) impl.NewJob { return plainJob(pick(c, 1, 2, 2)) })}, 2),
		slices.Repeat([]role{worker(theQueue, complete, completeTx, extend, retry, wait)}, 3),
		[]role{oneOf(rescueAndPromote, rescueAndPromote, (*client).maintain), reclaim, oneOf(cancel, placeOne)},
	),
	drains: true,
	floors: append([]string{
		"Write", "Rollback", "Place in part", "Extend", "Complete", "Fail to scheduled", "Fail to dead", "Wait", "LeaseLost", "Promote",
		"Cancel in a lane", "Sweep", "RescueLease to ready", "RescueLease to dead", "RescueCallback", "RescueLease beside Claim",
	}, ringFloors...),
	traps: []trap{
		{listed("complete-without-fence"), func(a, b *client) {
			a.enqueue(plainJob(2))
			a.claim(queue, 1, shortLease)
			b.rescue()
			a.complete(1)
		}, `event 7, Complete, breaks OneOutcome`},
		{listed("stamp-at-call"), func(a, b *client) {
			slow := a.begin()
			a.enqueueIn(slow, plainJob(1))
			b.enqueue(plainJob(1))
			a.end(slow.Commit)
			b.claim(queue, 2, longLease)
		}, `event 3, Commit, breaks LaneFIFO`},
	},
}

var shardedPrune = scenario{
	spec:      "ShardedPrune",
	setup:     "INSERT INTO braid.queue_meta (queue, enqueue_shards) VALUES ('q', 4)",
	recorders: []string{"testdata/rows.sql"},
	events:    shardEvents,
	roles: slices.Concat(
		slices.Repeat([]role{producer(func(*client) impl.NewJob { return plainJob(1000) })}, 2),
		slices.Repeat([]role{worker(theQueue, complete)}, 3),
		[]role{oneOf((*client).rescue, (*client).rescue, (*client).maintain), reclaim, oneOf(cancel, cancel, cancel, lowerWidth)},
	),
	drains: true,
	floors: append([]string{"Commit", "SetShards", "Complete", "Cancel", "RescueLease"}, ringFloors...),
	traps: []trap{
		{listed("prune-without-shard"), func(a, b *client) {
			a.enqueue(keyedJob(0, 1000), keyedJob(1, 1000))
			a.claim(queue, 1, longLease)
			a.complete(1)
			b.rotate()
			b.seal(0)
		}, `event 9, Seal, breaks SafePrune`},
	},
}

var keyOrder = scenario{
	spec:      "KeyOrder",
	recorders: []string{"testdata/rows.sql"},
	events:    keyEvents,
	roles: slices.Concat(
		slices.Repeat([]role{producer(anyKey)}, 2),
		slices.Repeat([]role{worker(theQueue, complete)}, 3),
		[]role{rescueAndPromote, anyWidth, oneOf(cancel, moveIn, moveOut, schedule)},
	),
	drains: true,
	floors: []string{
		"SetShards", "Write by a move", "Write by a promotion", "Stamp", "Rollback", "Claim at the barrier", "RescueLease", "Cancel in a lane",
		"Write beside SetShards", "Commit beside Commit", "Commit beside Place", "Place of a slow commit", "Claim beside Claim",
	},
	traps: []trap{
		{listed("barrier-dropped"), func(a, b *client) {
			b.setWidth(2)
			a.enqueue(keyedJob(0, 2))
			a.enqueue(keyedJob(1, 2))
			b.setWidth(1)
			// The second call comes after its commit has begun.
			tx := a.begin()
			a.enqueueIn(tx, keyedJob(1, 2))
			a.exec(tx, "SET CONSTRAINTS ALL IMMEDIATE")
			a.enqueueIn(tx, keyedJob(1, 2))
			a.end(tx.Commit)
			b.claim(queue, 2, longLease)
		}, `event 16, Claim, breaks KeyOrder`},
	},
}

var lockOrder = scenario{
	spec:      "LockOrder",
	setup:     "INSERT INTO braid.queue_meta (queue, enqueue_shards, strict, move_on) VALUES ('a', 2, false, true), ('b', 2, true, true)",
	recorders: []string{"../testdata/watch_locks.sql", "testdata/locks.sql"},
	events:    lockEvents,
	roles: slices.Concat(
		[]role{caller, caller},
		slices.Repeat([]role{worker(eitherQueue, complete, complete, completeWithRow, completeWithRow, extend, retry, wait, buryAndDispose)}, 3),
		[]role{oneOf(rescueAndPromote, (*client).maintain), reclaim, oneOf(cancel, cancel, toggleStrict, moveQueue)},
	),
	floors: []string{
		"Request by a caller", "Acquire survey", "Acquire slot", "Acquire maintenance", "Acquire gate", "Acquire lease", "Acquire outcome",
		"Acquire deferred", "Acquire dead", "Acquire fingerprint", "Acquire place", "Acquire queue", "Acquire claim",
		"Skip", "Pass", "Release gate", "Release queue", "Release caller's row", "Commit beside Commit",
	},
	traps: []trap{
		{listed("stamp-takes-lock"), func(a, _ *client) {
			tx := a.begin()
			a.enqueueIn(tx, impl.NewJob{Queue: queue1, Kind: "k"})
			a.end(tx.Commit)
		}, `event 1, Request, breaks NoDeadlock: no list of a caller's transaction has <<"place 1">>`},
		{slotLockLetGo, func(a, b *client) {
			a.enqueue(impl.NewJob{Queue: queue2, Kind: "k"})
			a.claim(queue2, 1, longLease)
			b.rotate()
			a.completeIn(nothing, func(tx pgx.Tx) {
				b.carry(0, 1)
				a.writeAccount(tx)
			})
		}, `event \d+, Acquire, breaks NoDeadlock: a lock is held until its transaction ends.* "slot" is held by the clients \{1\}`},
	},
}
