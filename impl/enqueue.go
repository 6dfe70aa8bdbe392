package impl

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl/internal/producer"
	"github.com/braid/braid/impl/internal/store"
)

// Enqueue adds up to a million jobs, all or none, and says what became of each.
// Small calls that overlap in time share a commit.
//
// After [ErrOutcomeUnknown] the jobs may exist. docs/jobs.md shows how to retry without a duplicate.
func (c *Client) Enqueue(ctx context.Context, jobs ...NewJob) ([]Enqueued, error) {
	return enqueued(c.producer.Enqueue(ctx, batch(jobs)))
}

// EnqueueTx adds jobs in your transaction, at any isolation level: they exist if and only if it
// commits. It takes no lock, and its jobs get their places after the commit.
func (c *Client) EnqueueTx(ctx context.Context, tx pgx.Tx, jobs ...NewJob) ([]Enqueued, error) {
	return enqueued(c.producer.EnqueueIn(ctx, c.store.InPgx(tx), batch(jobs)))
}

// EnqueueSQLTx is [Client.EnqueueTx] for database/sql, and so for GORM, Bun and sqlc.
func (c *Client) EnqueueSQLTx(ctx context.Context, tx SQLTx, jobs ...NewJob) ([]Enqueued, error) {
	return enqueued(c.producer.EnqueueIn(ctx, c.store.InSQL(tx), batch(jobs)))
}

func batch(jobs []NewJob) producer.Batch {
	return producer.Batch{Len: len(jobs), At: func(i int) producer.Job { return jobs[i].internal() }}
}

func enqueued(results []store.Enqueued, err error) ([]Enqueued, error) {
	return convertAll(results, func(e store.Enqueued) Enqueued { return Enqueued(e) }), failed("enqueue", err)
}
