// Package crew runs a plan of work mode on real workers, and records its history.
//
// The workers keep real time, and the database's clock moves only when the plan says so, and never past
// a lease that a heartbeat could still renew. So a slow machine makes a run longer, and no less lawful.
//
// It needs no hook in the engine. Triggers log what the database stores, handlers record what they do,
// and answers are lost on the connections that the workers dial.
package crew

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

//go:embed log.sql
var logSQL string

// callLimit is how long a call of the harness's own may go unanswered.
const callLimit = time.Minute

// A run is one plan on its way through the workers.
type run struct {
	pool     *pgxpool.Pool
	client   *impl.Client // for the operator and for handlers; it loses no answers
	producer *producer
	// id labels the goroutines of the run's workers.
	id string
	// backoff is the engine's default, which the harness has made constant.
	backoff time.Duration
	clock   atomic.Int64 // the history's
	reads   atomic.Int64 // of the log
	reading sync.Mutex
	readAt  int64 // when the last read began; guarded by reading

	mu      sync.Mutex
	history []*traces.Op
	state
}

var runs atomic.Int64

// Run runs a plan in a database that the harness has just emptied, drains the queues, and returns the
// history. What the workers do wrong is in that; an error means that the run could not be made.
func Run(ctx context.Context, pool *pgxpool.Pool, plan []traces.Step) (history []traces.Op, err error) {
	r := &run{pool: pool, client: newClient(pool), id: fmt.Sprint(runs.Add(1)), state: newState(plan)}
	if err := r.begin(ctx); err != nil {
		return nil, fmt.Errorf("prepare the database for workers: %w", err)
	}
	if r.producer, err = r.newProducer(ctx); err != nil {
		return nil, err
	}
	running, abandon := context.WithCancel(ctx)
	for i := 0; i < len(plan) && err == nil; i++ {
		err = r.do(running, plan[i], i+1)
	}
	if err == nil {
		err = r.drain(running)
	}
	if err != nil && !errors.Is(err, errStalled) {
		r.record(traces.Op{Op: traces.Note, Result: traces.Broken, Text: err.Error()}, r.now())
	}
	history = r.snapshot()
	abandon()
	return history, cmp.Or(r.end(context.WithoutCancel(ctx)), ctx.Err())
}

func newClient(pool *pgxpool.Pool) *impl.Client {
	client, err := impl.New(pool, impl.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		panic(err) // the options are constant
	}
	return client
}

func (r *run) begin(ctx context.Context) error {
	var installed bool
	err := r.pool.QueryRow(ctx, "SELECT to_regnamespace('crew') IS NOT NULL, braid.backoff(1)").Scan(&installed, &r.backoff)
	if err == nil && !installed {
		_, err = r.pool.Exec(ctx, logSQL)
	}
	if err == nil {
		_, err = r.pool.Exec(ctx, fmt.Sprintf("DELETE FROM crew.log; DELETE FROM crew.applied; SELECT setval('crew.since', %d)", r.now()))
	}
	return err
}

// end leaves the database as begin found it. No call that a worker gave up on may reach the next run.
func (r *run) end(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	r.producer.close()
	for _, w := range r.workers {
		w.link.close()
	}
	r.reading.Lock() // a handler may be reading the log, and none will after it
	defer r.reading.Unlock()
	const query = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = current_database() AND application_name = $1"
	if _, err := r.pool.Exec(ctx, query, applicationName); err != nil {
		return err
	}
	_, err := r.pool.Exec(ctx, "SELECT setval('crew.since', 0), setval('crew.millis', 0), braid.set_keep_finished(0)")
	return err
}

func (r *run) now() int64 { return r.clock.Add(1) }

// record adds an operation that began at the given time and has just returned.
func (r *run) record(op traces.Op, began int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	op.Call, op.Return, op.At = began, r.now(), r.millis
	r.history = append(r.history, &op)
}

// snapshot copies the history, since workers that are abandoned go on.
func (r *run) snapshot() (history []traces.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		a.claim.Lost = a.call.failed
	}
	for _, op := range r.history {
		history = append(history, *op)
	}
	slices.SortStableFunc(history, func(a, b traces.Op) int { return cmp.Compare(a.Return, b.Return) })
	return history
}
