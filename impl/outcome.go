package impl

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/store"
)

// Complete ends attempts as completed. If some leases are lost it returns a
// [*LeaseLostError], and the other jobs are completed all the same.
// It waits for an open transaction that has cancelled one of them.
func (c *Client) Complete(ctx context.Context, leases ...Lease) error {
	lost, err := c.steps.Complete(ctx, held(leases))
	return failed("complete", cmp.Or(err, lostError(lost)))
}

// Extend renews leases for their length from now, though never past a job's deadline: one lease
// length after its time limit. It reports lost leases as [Client.Complete] does.
func (c *Client) Extend(ctx context.Context, leases ...Lease) error {
	lost, err := c.store.Extend(ctx, held(leases))
	return failed("extend", cmp.Or(err, lostError(lost)))
}

// CompleteTx completes a job in your transaction, so that what else you write in it takes effect
// exactly once. Any error aborts the transaction. It is [ErrLeaseLost] if the job is no longer
// yours, or a serialization failure (SQLSTATE 40001) if the transaction's snapshot is too old to
// tell; then try the transaction again.
//
// From this call on, the server ends the transaction if it sits idle for a lease length.
// Report the lease in no other way while the transaction is open.
// In a handler, return nil after the commit; if the commit did not happen, the job is retried.
func (c *Client) CompleteTx(ctx context.Context, tx pgx.Tx, lease Lease) error {
	return c.completeIn(ctx, c.store.InPgx(tx), lease)
}

// CompleteSQLTx is [Client.CompleteTx] for database/sql.
func (c *Client) CompleteSQLTx(ctx context.Context, tx SQLTx, lease Lease) error {
	return c.completeIn(ctx, c.store.InSQL(tx), lease)
}

func (c *Client) completeIn(ctx context.Context, tx store.Tx, lease Lease) error {
	lost, err := c.steps.CompleteIn(ctx, tx, lease.held)
	return failed("complete in a transaction", cmp.Or(err, lostError(lost)))
}

func held(leases []Lease) []job.Lease {
	return convertAll(leases, func(l Lease) job.Lease { return l.held })
}
