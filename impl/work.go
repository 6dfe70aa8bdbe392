package impl

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	defaultConcurrency  = 100
	defaultPollInterval = 500 * time.Millisecond
	defaultStopTimeout  = 30 * time.Second
	maxConcurrency      = 1_000_000
	minWorkLease        = 10 * time.Millisecond
	// claimsAtOnce keeps the claims of many queues from taking the connections that the rest need.
	claimsAtOnce = 4
	// stopGrace is how long a stopping worker gives its upkeep, and cancelled handlers with their last reports.
	stopGrace = 5 * time.Second
)

// WorkConfig shapes a worker. The zero value is ready for production.
type WorkConfig struct {
	// Concurrency is how many jobs of each queue run at once. The default is 100.
	Concurrency int
	// Queues gives a queue its own concurrency, or 0 for the above. It can also add a queue
	// that no handler names, such as one that jobs were moved to.
	Queues map[string]int
	// Lease is how long after this process dies its jobs are rescued. Heartbeats keep longer
	// jobs alive. The default is 30 seconds.
	Lease time.Duration
	// PollInterval is the longest pause between two claims on an idle queue. Notifications
	// usually cut it short. The default is half a second.
	PollInterval time.Duration
	// StopTimeout is how long running jobs get to finish once Work's context has ended. Then their
	// contexts end too, and they go back to the queue without using an attempt. The default is 30 seconds.
	StopTimeout time.Duration
	// UntilEmpty makes Work return once its queues have no job that is ready or running.
	UntilEmpty bool
	// Middleware wraps every handler, the first outermost.
	Middleware []Middleware
	// Periodic lists the jobs to enqueue on a schedule.
	Periodic []Periodic
}

// Work runs the jobs of the handlers' queues, and does Braid's maintenance, until ctx ends. It then
// finishes what is running and returns nil. It returns an error if it cannot start, or if it had
// to leave jobs for rescue; while it runs, it outlasts the database's failures and logs them.
//
// It opens a few connections of its own, with the pool's configuration, so that handlers which
// use up the pool cannot hold back heartbeats. A job of a kind with no handler is snoozed for
// another worker to take.
func (c *Client) Work(ctx context.Context, config WorkConfig, handlers ...Handler) error {
	w, err := newWorker(config, handlers)
	if err != nil {
		return failed("work", err)
	}
	// Room for the reporters, the confirmations, the heartbeat and the two upkeep loops.
	if w.client, err = c.withOwnPool(ctx, reporters+4); err != nil {
		return failed("work", err)
	}
	defer w.client.pool.Close()
	if w.claims, err = c.withOwnPool(ctx, claimsAtOnce); err != nil {
		return failed("work", err)
	}
	defer w.claims.pool.Close()
	defer w.retire(ctx)
	if err := w.start(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return failed("work", err)
	}
	return failed("work", w.run(ctx))
}

// worker is one call of Work.
type worker struct {
	config                 WorkConfig
	client                 *Client
	claims                 *Client // apart, so that a claim always finds a connection that has its plans cached
	name                   string
	byKind                 map[string]*Handler
	queues                 map[string]*queueLoop
	periodic               []*periodicJob
	active                 attempts
	reports, confirmations *outbox
	claimTurns             chan struct{}
	dueSoon                signal // tells upkeep that a job was deferred
	unknown                throttle
	resets                 throttle
	failures, outages      logBudget
}

func newWorker(config WorkConfig, handlers []Handler) (*worker, error) {
	config.Concurrency = cmp.Or(config.Concurrency, defaultConcurrency)
	config.Lease = cmp.Or(config.Lease, defaultLease)
	config.PollInterval = cmp.Or(config.PollInterval, defaultPollInterval)
	config.StopTimeout = cmp.Or(config.StopTimeout, defaultStopTimeout)
	if config.Lease < minWorkLease {
		return nil, errorf(ErrInvalid, "the lease must be at least %s, not %s", minWorkLease, config.Lease)
	}
	if len(handlers) == 0 && len(config.Periodic) == 0 {
		return nil, errorf(ErrInvalid, "there is no handler and no periodic job")
	}
	host, _ := os.Hostname() // only a label
	w := &worker{
		config: config, name: storableText(fmt.Sprintf("%s:%d:%s", host, os.Getpid(), rand.Text()[:6])),
		byKind: map[string]*Handler{}, queues: map[string]*queueLoop{},
		reports: newOutbox(reportLinger), confirmations: newOutbox(confirmLinger),
		claimTurns: make(chan struct{}, claimsAtOnce), dueSoon: newSignal(),
		failures: logBudget{burst: attemptLogBurst}, outages: logBudget{burst: callLogBurst},
		active: attempts{emptied: newSignal(), abandoned: make(chan struct{})},
	}
	errs := []error{
		checkDuration("the lease", config.Lease), checkDuration("the poll interval", config.PollInterval),
		checkDuration("the stop timeout", config.StopTimeout), w.addPeriodic(config.Periodic),
	}
	for queue := range config.Queues {
		errs = append(errs, w.addQueue(queue))
	}
	for _, h := range handlers {
		errs = append(errs, w.addHandler(h))
	}
	return w, errors.Join(errs...)
}

func (w *worker) addQueue(name string) error {
	concurrency := cmp.Or(w.config.Queues[name], w.config.Concurrency)
	if concurrency < 1 || concurrency > maxConcurrency {
		return errorf(ErrInvalid, "the concurrency must be 1 to %d, not %d", maxConcurrency, concurrency)
	}
	if w.queues[name] == nil {
		w.queues[name] = &queueLoop{worker: w, queue: name, concurrency: concurrency, freed: newSignal(), wake: newSignal()}
	}
	return checkName("queue", name)
}

func (w *worker) addHandler(h Handler) error {
	if err := cmp.Or(h.check(), w.addQueue(h.queue)); err != nil {
		return err
	}
	for _, wrap := range slices.Backward(w.config.Middleware) {
		if wrap != nil {
			h.run = wrap(h.run)
		}
		if wrap == nil || h.run == nil {
			return errorf(ErrInvalid, "a middleware is nil, or returned nil")
		}
	}
	q := w.queues[h.queue]
	if q.handlers[h.kind] != nil {
		return errorf(ErrInvalid, "queue %q has two handlers for kind %q", h.queue, h.kind)
	}
	if q.handlers == nil {
		q.handlers = map[string]*Handler{}
	}
	q.handlers[h.kind] = &h
	if h.kind != "" && w.byKind[h.kind] == nil {
		w.byKind[h.kind] = &h
	}
	return nil
}

// withOwnPool returns a twin of the client. Its connections are opened as they are needed.
func (c *Client) withOwnPool(ctx context.Context, size int32) (*Client, error) {
	if c.pool == nil {
		return nil, errNoPool
	}
	config := c.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, firstPatience)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return &Client{options: c.options, pool: pool, origin: c, telemetry: c.telemetry}, err
}

func (w *worker) start(ctx context.Context) error {
	if err := cmp.Or(w.announce(ctx), w.client.step(ctx, `SELECT braid.repair_sequences()`, nil, nil)); err != nil {
		return err
	}
	if !w.config.UntilEmpty {
		return nil
	}
	// What is due counts as ready.
	for _, p := range w.periodic {
		if _, err := w.client.keepUp(ctx, p); err != nil {
			return err
		}
	}
	_, err := w.client.advance(ctx, &Maintenance{})
	return err
}

// run winds down in the order that work flows: claims, handlers, reports, and the heartbeat last.
func (w *worker) run(ctx context.Context) error {
	claiming, stopClaiming := context.WithCancel(ctx)
	defer stopClaiming()
	handling, stopHandling := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopHandling(nil)
	reporting, stopReporting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopReporting()

	var claimers, background sync.WaitGroup
	for _, q := range w.queues {
		claimers.Go(func() { q.run(claiming, handling) })
	}
	for range reporters {
		background.Go(func() { w.report(reporting, w.reports) })
	}
	background.Go(func() { w.report(reporting, w.confirmations) })
	for _, p := range w.periodic {
		background.Go(func() { w.keepSchedule(claiming, p) })
	}
	background.Go(func() { w.heartbeat(reporting) })
	background.Go(func() { w.listen(reporting) })
	background.Go(func() { w.keepAdvancing(claiming) })
	background.Go(func() { w.keepReclaiming(claiming) })
	background.Go(func() { w.keepAnnouncing(claiming) })

	if w.config.UntilEmpty {
		w.awaitEmpty(claiming)
		stopClaiming()
	}
	<-claiming.Done()
	impatient := time.AfterFunc(w.config.StopTimeout, func() {
		stopHandling(errStopping)
		w.active.cancelAll(errStopping)
	})
	defer impatient.Stop()
	giveUp, cancel := context.WithTimeout(reporting, w.config.StopTimeout+stopGrace)
	defer cancel()
	claimers.Wait()
	left := w.active.awaitNone(giveUp)
	stopReporting()
	close(w.active.abandoned)
	background.Wait()
	if left > 0 {
		return fmt.Errorf("stopped with %d jobs unfinished or unreported; they will be rescued when their leases expire", left)
	}
	return nil
}

// awaitEmpty returns when ctx ends, or no queue of this worker has a job that is ready or running anywhere.
func (w *worker) awaitEmpty(ctx context.Context) {
	const pause = 25 * time.Millisecond
	queues := slices.Collect(maps.Keys(w.queues))
	calls := w.retrier("look for an empty queue")
	for busy := true; busy && sleep(ctx, pause, nil); {
		w.active.awaitNone(ctx)
		calls.finish(ctx, func(ctx context.Context) error {
			return w.client.read(ctx, `SELECT braid.is_busy($1)`, []any{queues}, into(&busy))
		})
	}
}
