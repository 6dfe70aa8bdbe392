package main

import (
	"context"
	"os/exec"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

const (
	riverWorkers = 2000
	// River's defaults, 100 ms and 1 s, would cap its throughput and lengthen its latency.
	riverFetchCooldown = 2 * time.Millisecond
	riverPollInterval  = 20 * time.Millisecond
)

type riverQueue struct{}

func (riverQueue) install(ctx context.Context, url string) error {
	return withPool(ctx, url, func(pool *pgxpool.Pool) error {
		migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: warnings})
		if err != nil {
			return err
		}
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		return err
	})
}

func (riverQueue) unfinished(ctx context.Context, url string) (int64, error) {
	return queryCount(ctx, url, `SELECT count(*) FROM river_job WHERE state <> 'completed'`)
}

func (riverQueue) producer(ctx context.Context, url string, s shape) (producer, error) {
	pool, err := openPool(ctx, url)
	if err != nil {
		return nil, err
	}
	// A producer's cooldown is how often it sends NOTIFY, which locks at commit. The default
	// is best for throughput, and a short one for latency.
	config := &river.Config{Logger: warnings}
	if s.urgent {
		config.FetchCooldown = riverFetchCooldown
	}
	client, err := river.NewClient(riverpgxv5.New(pool), config)
	if err != nil {
		pool.Close()
		return nil, err
	}
	return riverProducer{pool, client, s}, nil
}

type riverProducer struct {
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
	shape  shape
}

func (p riverProducer) enqueue(ctx context.Context, how via, first, count int64) error {
	jobs := make([]river.InsertManyParams, count)
	for i := range jobs {
		n := first + int64(i)
		jobs[i] = river.InsertManyParams{Args: p.shape.task(n), InsertOpts: &river.InsertOpts{
			Queue: queue, Metadata: p.shape.metadataJSON(n), UniqueOpts: river.UniqueOpts{ByArgs: p.shape.unique},
		}}
	}
	var err error
	switch {
	case how != viaPool:
		err = how.transact(ctx, p.pool, first, func(tx pgx.Tx) error {
			_, err := p.client.InsertManyTx(ctx, tx, jobs)
			return err
		})
	case count == 1:
		_, err = p.client.Insert(ctx, jobs[0].Args, jobs[0].InsertOpts)
	case p.shape.unique:
		_, err = p.client.InsertMany(ctx, jobs)
	default:
		_, err = p.client.InsertManyFast(ctx, jobs)
	}
	return err
}

func (p riverProducer) close() { p.pool.Close() }

func (riverQueue) worker(ctx context.Context, url string, spec workerSpec) (*exec.Cmd, error) {
	spec.System = "river"
	if !spec.BindsPeers {
		spec.Concurrency = riverWorkers
	}
	return goWorker(ctx, url, spec)
}

type riverWorker struct {
	river.WorkerDefaults[task]
	pool   *pgxpool.Pool
	ending ending
	tally  *tally
}

func (w *riverWorker) Work(ctx context.Context, job *river.Job[task]) error {
	switch {
	case w.ending == failsOnce && job.Attempt == 1:
		return errFirstAttempt
	case w.ending == completesInTx:
		err := viaBusiness.transact(ctx, w.pool, job.Args.N, func(tx pgx.Tx) error {
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
		if err != nil {
			return err
		}
	}
	w.tally.add(job.Args.N)
	return nil
}

func (*riverWorker) NextRetry(*river.Job[task]) time.Time { return time.Now() }

// workRiver runs jobs until stop ends.
func workRiver(stop context.Context, pool *pgxpool.Pool, spec workerSpec, tally *tally) error {
	workers := river.NewWorkers()
	for kind := range kinds {
		river.AddWorkerArgs(workers, task{kind: kind}, &riverWorker{pool: pool, ending: spec.Ending, tally: tally})
	}
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		FetchCooldown:     riverFetchCooldown,
		FetchPollInterval: riverPollInterval,
		Logger:            spec.logger(),
		Queues:            map[string]river.QueueConfig{queue: {MaxWorkers: spec.Concurrency}},
		Workers:           workers,
	})
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(stop)
	if err := client.Start(ctx); err != nil {
		return err
	}
	tally.started()
	<-stop.Done()
	return client.Stop(ctx)
}
