package main

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/internal/testdb"
)

const (
	movesPerBeat = 3
	longestPause = 8 * time.Millisecond
	// recentJobs is how far back an operator looks for a job to change.
	recentJobs = 8
	// drainPasses is far more than a sound engine needs. What is left then, TLC rejects.
	drainPasses = 50
)

var migrated = testdb.Template(func(ctx context.Context, pool *pgxpool.Pool) error {
	engine, err := impl.New(pool)
	if err != nil {
		return err
	}
	if err := engine.Migrate(ctx); err != nil {
		return err
	}
	return engine.SetKeepFinished(ctx, 0)
})

// race is one run of a scenario, in a database of its own.
type race struct {
	scenario
	t       *testing.T
	ctx     context.Context
	fail    context.CancelCauseFunc
	pool    *pgxpool.Pool
	clients []*client

	mu  sync.Mutex
	ids []int64
}

func newRace(t *testing.T, s scenario, seed uint64, faults ...mutants.Fault) *race {
	r := &race{scenario: s, t: t, pool: migrated(t)}
	r.ctx, r.fail = context.WithCancelCause(t.Context())
	for _, fault := range faults {
		_, err := fault.Plant(r.ctx, r.pool)
		r.must(err)
	}
	_, err := r.pool.Exec(r.ctx, s.setup)
	r.must(err)
	for _, path := range append([]string{"testdata/notes.sql"}, s.recorders...) {
		sql, err := os.ReadFile(path)
		r.must(err)
		_, err = r.pool.Exec(r.ctx, string(sql))
		r.must(err)
	}
	for i := range s.roles {
		c := &client{race: r, ctx: r.ctx, Rand: rand.New(rand.NewPCG(seed, uint64(i)))}
		config := r.pool.Config()
		config.MaxConns, config.ConnConfig.OnNotice = 1, c.notice
		config.ConnConfig.RuntimeParams["synchronous_commit"], config.ConnConfig.RuntimeParams["jit"] = "off", "off"
		c.pool, err = pgxpool.NewWithConfig(r.ctx, config)
		r.must(err)
		t.Cleanup(c.pool.Close)
		c.Client, err = impl.New(c.pool, impl.WithLogger(slog.New(slog.DiscardHandler)))
		r.must(err)
		r.clients = append(r.clients, c)
	}
	return r
}

// must stops the test at an error of its own, or of any client so far.
func (r *race) must(err error) {
	r.t.Helper()
	if err != nil {
		r.fail(err)
	}
	if err := context.Cause(r.ctx); err != nil {
		r.t.Fatal(err)
	}
}

func (r *race) remember(enqueued []impl.Enqueued) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range enqueued {
		r.ids = append(r.ids, e.ID)
	}
}

func (c *client) recentJob() int64 {
	c.race.mu.Lock()
	defer c.race.mu.Unlock()
	ids := c.race.ids
	return ids[len(ids)-1-c.IntN(min(len(ids), recentJobs))]
}

// do gives one move a tick on either side.
func (c *client) do(move func(*client)) {
	c.tick()
	move(c)
	c.tick()
}

// beat has all clients make a few moves at once. Between beats, the test sees what has been reached.
func (r *race) beat() {
	var all sync.WaitGroup
	for i, c := range r.clients {
		all.Go(func() {
			for range movesPerBeat {
				time.Sleep(time.Duration(c.Int64N(int64(longestPause))))
				c.do(r.roles[i])
			}
		})
	}
	all.Wait()
	r.must(nil)
}

// drain ends every job, so that one which the engine has lost shows as unfinished in the spec.
func (r *race) drain() {
	worker := r.clients[0]
	for range drainPasses {
		worker.claim(queue, 100, longLease)
		for _, c := range r.clients {
			for len(c.held) > 0 {
				c.complete(100)
			}
		}
		worker.do(rescueAndPromote)
		counts, err := worker.Counts(r.ctx, queue)
		r.must(err)
		if counts[impl.StateScheduled]+counts[impl.StateReady]+counts[impl.StateRunning]+counts[impl.StateWaiting] == 0 {
			break
		}
	}
	worker.do(func(c *client) { c.note("drained") })
}

func (r *race) now() (tick int) {
	r.must(r.pool.QueryRow(r.ctx, "SELECT nextval('record.ticks')").Scan(&tick))
	return tick
}

// recorded returns the events so far. No client may be making a move.
func (r *race) recorded() []event {
	rows, _ := r.pool.Query(r.ctx, "SELECT tick FROM record.kept ORDER BY tick")
	kept, err := pgx.CollectRows(rows, pgx.RowTo[int])
	r.must(err)
	var all []transaction
	for i, c := range r.clients {
		for k, n := range c.notes {
			_, c.notes[k].kept = slices.BinarySearch(kept, n.Tick)
		}
		all = append(all, transactions(i+1, c.notes)...)
	}
	return r.events(all)
}
