// Package producer validates jobs, routes them to lanes, and sends them in packs.
package producer

import (
	"context"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/pack"
	"github.com/braid/braid/impl/internal/store"
	"github.com/braid/braid/impl/internal/telemetry"
)

// Producer is safe for concurrent use.
type Producer struct {
	store     *store.Store
	telemetry *telemetry.Telemetry
	routes    routes
	shared    sharedCommits
}

func New(s *store.Store, t *telemetry.Telemetry) *Producer { return &Producer{store: s, telemetry: t} }

// Batch is the jobs of one call. They are read one at a time, so that a million need no second copy.
type Batch struct {
	Len int
	At  func(i int) Job
}

// Enqueue commits the jobs.
func (p *Producer) Enqueue(ctx context.Context, jobs Batch) ([]store.Enqueued, error) {
	return p.enqueue(ctx, jobs, func(prepared []pack.Job) ([]store.Enqueued, error) {
		if shareable(prepared) {
			return p.shared.enqueue(ctx, prepared, p.commitJobs)
		}
		return p.commitJobs(ctx, prepared)
	})
}

// EnqueueIn adds the jobs to a transaction.
func (p *Producer) EnqueueIn(ctx context.Context, tx store.Tx, jobs Batch) ([]store.Enqueued, error) {
	return p.enqueue(ctx, jobs, func(prepared []pack.Job) ([]store.Enqueued, error) {
		if err := tx.Verify(ctx); err != nil {
			return nil, err
		}
		if len(prepared) == 1 {
			return tx.EnqueueJob(ctx, &prepared[0])
		}
		return p.route(prepared, func(call *packedCall) error {
			if len(call.requests) == 1 {
				return call.send(ctx, tx)
			}
			return tx.WithSavepoint(ctx, func() error { return call.send(ctx, tx) })
		})
	})
}

func (p *Producer) enqueue(ctx context.Context, jobs Batch, write func([]pack.Job) ([]store.Enqueued, error)) (results []store.Enqueued, err error) {
	if jobs.Len == 0 {
		return nil, nil
	}
	queue := jobs.At(0).Queue
	if err := job.CheckName("queue", queue); err != nil { // before it becomes a label
		return nil, err
	}
	traceContext, end := p.telemetry.StartEnqueue(ctx, queue, jobs.Len)
	defer func() { end(err) }()
	prepared, err := p.prepare(jobs, traceContext)
	if err != nil {
		return nil, err
	}
	if results, err = write(prepared); err != nil {
		p.store.NoticeDemotion(err)
		return nil, err
	}
	added := 0
	for i, result := range results {
		if !result.Duplicate {
			added++
		}
		if i == len(prepared)-1 || prepared[i+1].Queue != prepared[i].Queue {
			p.telemetry.Enqueued(ctx, prepared[i].Queue, added)
			added = 0
		}
	}
	return results, nil
}

// commitJobs enqueues in a transaction of Braid's own.
func (p *Producer) commitJobs(ctx context.Context, jobs []pack.Job) ([]store.Enqueued, error) {
	if len(jobs) == 1 {
		return p.store.EnqueueJob(ctx, &jobs[0])
	}
	return p.route(jobs, func(call *packedCall) error {
		if len(call.requests) == 1 {
			return call.send(ctx, p.store)
		}
		return p.store.Transact(ctx, func(tx store.Tx) error {
			if err := tx.Verify(ctx); err != nil {
				return err
			}
			return call.send(ctx, tx)
		})
	})
}
