package enginetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

func manyQueues(n int) map[string]int {
	queues := map[string]int{}
	for i := range n {
		queues[fmt.Sprint("idle-", i)] = 1
	}
	return queues
}

// A worker has hundreds of idle queues, while jobs fall due one after another in one more.
func TestIdleQueuesAreNotClaimedFrom(t *testing.T) {
	t.Parallel()
	const queues = 300
	f := newFixture(t)
	counter := stepCounter{function: "braid.claim("}
	worker := f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = &counter })
	worker.work(impl.WorkConfig{Queues: manyQueues(queues)}, numberKind.Handle(succeed))
	f.awaitListeners(1)
	before := counter.calls.Load()
	for range 3 {
		f.awaitState(f.enqueue(delayedBy(time.Millisecond, numbered(1, "")))[0].ID, impl.StateCompleted)
	}
	if claims := counter.calls.Load() - before; claims > queues/2 {
		t.Errorf("three jobs took %d claims", claims)
	}
}

// A worker with hundreds of queues hears no notification, as behind a pooler.
func TestOnePollFindsWorkInAnyOfManyQueues(t *testing.T) {
	t.Parallel()
	const queues = 300
	f := newFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Strict = true })
	lined := f.enqueue(numberedRange(1, 2, "key")...)
	f.wantClaim(1)
	f.must(f.Pause(f.ctx, "idle-1"))
	placed := f.enqueue(inQueue("idle-1", numbered(3, "")))[0].ID
	f.maintain()
	counter := stepCounter{function: "braid.queues_with_work("}
	worker := f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = &counter })
	worker.work(impl.WorkConfig{Queues: manyQueues(queues), MaxConnections: 1}, numberKind.Handle(succeed))
	f.eventually("it has polled", func() bool { return counter.calls.Load() > 0 })

	f.must(f.Resume(f.ctx, "idle-1"))
	f.setQueue(func(s *impl.QueueSettings) { s.Strict = false })
	for _, id := range []int64{placed, lined[1].ID, f.enqueue(inQueue("idle-2", numbered(4, "")))[0].ID} {
		f.awaitState(id, impl.StateCompleted)
	}
}

func TestThePollNamesJustTheQueuesThatAClaimWouldServe(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 2, "key")...)
	f.wantClaim(1)
	f.must(f.Pause(f.ctx, "paused"))
	f.passThrough()
	f.enqueue(inQueue("paused", numbered(0, "")), inQueue("placed", numbered(0, "")))
	f.maintain()
	f.enqueue(inQueue("new", numbered(0, "")))
	wantEqual(f, "queues", queryAll[string](f, `SELECT * FROM braid.queues_with_work() ORDER BY 1`), []string{"new", "placed"})
}

func TestAWorkerThatWasWokenPollsLessAndLessOften(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	counter := stepCounter{function: "braid.claim("}
	f.enqueue(numbered(1, ""))
	f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = &counter }).work(impl.WorkConfig{PollInterval: time.Hour}, numberKind.Handle(succeed))
	f.awaitCount("q", impl.StateCompleted, 1)
	time.Sleep(2 * time.Second)
	// Twenty pauses that double come to hours.
	if claims := counter.calls.Load(); claims > 20 {
		t.Errorf("one job was followed by %d claims", claims)
	}
}

// Nothing announces a token, and the next poll is an hour away.
func TestAWorkerClaimsAgainWhenTheRateLimitAllows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.RateLimit, s.RateBurst = 50, 1 })
	f.enqueue(numberedRange(1, 10, "")...)
	f.work(impl.WorkConfig{PollInterval: time.Hour}, numberKind.Handle(succeed))
	f.awaitCount("q", impl.StateCompleted, 10)
}

// It tries twice a second then, and otherwise every five; its other upkeep comes once a second.
func TestAWorkerHurriesToASlotThatWaitsForASnapshot(t *testing.T) {
	f := stillFixture(t)
	f.passThrough()
	f.rotate()
	f.snapshot(pgx.RepeatableRead)
	reclaims, advances := stepCounter{function: "braid.rotate("}, stepCounter{function: "braid.due_steps("}
	f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = multitracer.New(&reclaims, &advances) }).work(impl.WorkConfig{}, numberKind.Handle(succeed))
	f.eventually("it has reclaimed more often", func() bool { return reclaims.calls.Load() > advances.calls.Load()+1 })
}
