package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

var braidKinds = func() (all [len(kinds)]impl.Kind[task]) {
	for i, name := range kinds {
		all[i] = impl.Kind[task]{Name: name, Queue: queue, Retry: func(int, error) time.Duration { return 0 }}
	}
	return all
}()

func braidJob(t task) impl.NewJob { return braidKinds[t.kind].New(t) }

type braidQueue struct{ idleQueues int64 }

func withBraid(ctx context.Context, url string, use func(*impl.Client) error) error {
	return withPool(ctx, url, func(pool *pgxpool.Pool) error {
		client, err := impl.New(pool, impl.WithLogger(warnings))
		if err != nil {
			return err
		}
		return use(client)
	})
}

func (b braidQueue) install(ctx context.Context, url string) error {
	if err := withBraid(ctx, url, func(client *impl.Client) error { return client.Migrate(ctx) }); err != nil {
		return err
	}
	return addIdleQueues(ctx, url, b.idleQueues)
}

func (braidQueue) unfinished(ctx context.Context, url string) (jobs int64, err error) {
	err = withBraid(ctx, url, func(client *impl.Client) error {
		counts, err := client.Counts(ctx, queue)
		for state, count := range counts {
			if state != impl.StateCompleted {
				jobs += count
			}
		}
		return err
	})
	return jobs, err
}

func (braidQueue) producer(ctx context.Context, url string, s shape) (producer, error) {
	pool, err := openPool(ctx, url)
	if err != nil {
		return nil, err
	}
	client, err := impl.New(pool, impl.WithLogger(warnings))
	if err == nil && s.width > 0 {
		var lacking error
		err = client.UpdateQueue(ctx, queue, func(settings *impl.QueueSettings) {
			settings.Width, settings.Strict = s.width, s.strict
			lacking = applySettings(settings, s.settings)
		})
		err = cmp.Or(err, lacking)
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return braidProducer{pool, client, s}, nil
}

type braidProducer struct {
	pool   *pgxpool.Pool
	client *impl.Client
	shape  shape
}

func (p braidProducer) enqueue(ctx context.Context, how via, first, count int64) error {
	jobs := make([]impl.NewJob, count)
	for i := range jobs {
		n := first + int64(i)
		jobs[i] = braidJob(p.shape.task(n))
		jobs[i].Key, jobs[i].Timeout, jobs[i].Metadata = p.shape.key(n), p.shape.timeout, p.shape.metadata(n)
		if p.shape.unique {
			jobs[i].Unique = &impl.Unique{UntilEnded: true}
		}
		if p.shape.priorities > 0 {
			jobs[i].Priority = 1 + int(n)%p.shape.priorities
		}
	}
	if how == viaPool {
		_, err := p.client.Enqueue(ctx, jobs...)
		return err
	}
	return how.transact(ctx, p.pool, first, func(tx pgx.Tx) error {
		if how != viaSQL {
			_, err := p.client.EnqueueTx(ctx, tx, jobs...)
			return err
		}
		for _, job := range jobs {
			if _, err := tx.Exec(ctx, `SELECT braid.enqueue($1, $2, $3)`, job.Queue, job.Kind, job.Args); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p braidProducer) close() { p.pool.Close() }

func (braidQueue) worker(ctx context.Context, url string, spec workerSpec) (*exec.Cmd, error) {
	spec.System = "braid"
	return goWorker(ctx, url, spec)
}

// workBraid runs jobs until stop ends.
func workBraid(stop context.Context, pool *pgxpool.Pool, spec workerSpec, tally *tally) error {
	client, err := impl.New(pool, impl.WithLogger(spec.logger()))
	if err != nil {
		return err
	}
	handle := func(ctx context.Context, job *impl.Job[task]) error {
		switch {
		case job.Key == stuckKey:
			return impl.Snooze(24 * time.Hour)
		case spec.Ending == failsOnce && job.Attempt == 1:
			return errFirstAttempt
		case spec.Ending == completesInTx:
			err := viaBusiness.transact(ctx, pool, job.Args.N, func(tx pgx.Tx) error { return client.CompleteTx(ctx, tx, job.Lease) })
			if err != nil {
				return err
			}
		}
		tally.add(job.Args.N)
		time.Sleep(spec.HandlerTime)
		return nil
	}
	var handlers []impl.Handler
	for _, kind := range braidKinds {
		handlers = append(handlers, kind.Handle(handle))
	}
	tally.started()
	return client.Work(stop, impl.WorkConfig{Concurrency: spec.Concurrency}, handlers...)
}

// A ringWatch counts prunes, as only a prune makes a slot shrink by half.
type ringWatch struct {
	bytes  map[int]int64 // by slot, at the last look
	prunes int
}

func (w *ringWatch) look(ctx context.Context, client *impl.Client) error {
	overview, err := client.Overview(ctx)
	bytes := map[int]int64{}
	for _, slot := range overview.Storage.Slots {
		if bytes[slot.Slot] = slot.Bytes; slot.Bytes < w.bytes[slot.Slot]/2 {
			w.prunes++
		}
	}
	w.bytes = bytes
	return err
}

// follow looks once a second for d.
func (w *ringWatch) follow(ctx context.Context, url string, d time.Duration) error {
	return withBraid(ctx, url, func(client *impl.Client) (err error) {
		for end := time.Now().Add(d); err == nil && time.Now().Before(end); {
			if err = sleep(ctx, min(time.Second, time.Until(end))); err == nil {
				err = w.look(ctx, client)
			}
		}
		return err
	})
}

// parkStuckKey snoozes the first job of a queue that holds only the stuck key. The claim after that parks the rest.
func parkStuckKey(ctx context.Context, url string) error {
	return withBraid(ctx, url, func(client *impl.Client) error {
		for {
			jobs, err := client.Claim(ctx, queue, impl.ClaimOptions{})
			if err != nil || len(jobs) == 0 {
				return err
			}
			if err := client.Fail(ctx, jobs[0].Lease, impl.Snooze(24*time.Hour)); err != nil {
				return err
			}
		}
	})
}

// pruneBraid ends the life of finished jobs now, not at the next rotation.
func pruneBraid(ctx context.Context, url string) error {
	const mostSteps = 20
	return withBraid(ctx, url, func(client *impl.Client) error {
		if err := client.SetKeepFinished(ctx, 0); err != nil {
			return err
		}
		for range mostSteps {
			if _, err := client.Maintain(ctx); err != nil {
				return err
			}
			counts, err := client.Counts(ctx, queue)
			if err != nil || counts[impl.StateCompleted] == 0 {
				return err
			}
		}
		return fmt.Errorf("finished jobs remain after %d steps of maintenance", mostSteps)
	})
}

// addIdleQueues leaves queues that have each run a job, so that their lanes exist.
func addIdleQueues(ctx context.Context, url string, queues int64) error {
	return withBraid(ctx, url, func(client *impl.Client) error {
		for i := range queues {
			name := fmt.Sprint("idle-", i)
			if _, err := client.Enqueue(ctx, impl.NewJob{Queue: name, Kind: "idle", Args: json.RawMessage(`{}`)}); err != nil {
				return err
			}
			jobs, err := client.Claim(ctx, name, impl.ClaimOptions{Max: 1})
			if err != nil {
				return err
			}
			if len(jobs) != 1 {
				return fmt.Errorf("claimed %d jobs of queue %s, not 1", len(jobs), name)
			}
			if err := client.Complete(ctx, jobs[0].Lease); err != nil {
				return err
			}
		}
		return nil
	})
}
