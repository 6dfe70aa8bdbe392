package impl

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl/internal/store"
)

// Reschedule sets when a scheduled, ready or blocked job runs. A time in the past means now, and
// a job that is ready or blocked then keeps its place. For any other state it returns [ErrWrongState].
func (c *Client) Reschedule(ctx context.Context, id int64, runAt time.Time) error {
	return failed(fmt.Sprintf("reschedule job %d", id), c.store.Reschedule(ctx, id, runAt))
}

// CancelTx is [Client.Cancel] in your transaction, at any isolation level. Until that ends, the job
// does not start, and an attempt that is running cannot end. Other jobs go on. After a rollback the job
// goes on too, though if a claim reached it meanwhile, later jobs may have passed it.
//
// [ErrNotFound] and [ErrWrongState] leave the transaction usable. It waits for any other transaction that has
// changed the job. At REPEATABLE READ or SERIALIZABLE, a job that has moved on since the snapshot
// is a serialization failure (SQLSTATE 40001); try the transaction again.
func (c *Client) CancelTx(ctx context.Context, tx pgx.Tx, id int64) error {
	return cancelIn(ctx, c.store.InPgx(tx), id)
}

// CancelSQLTx is [Client.CancelTx] for database/sql.
func (c *Client) CancelSQLTx(ctx context.Context, tx SQLTx, id int64) error {
	return cancelIn(ctx, c.store.InSQL(tx), id)
}

// RetryTx is [Client.Retry] in your transaction, on the terms of [Client.CancelTx].
func (c *Client) RetryTx(ctx context.Context, tx pgx.Tx, id int64) error {
	return retryIn(ctx, c.store.InPgx(tx), id)
}

// RetrySQLTx is [Client.RetryTx] for database/sql.
func (c *Client) RetrySQLTx(ctx context.Context, tx SQLTx, id int64) error {
	return retryIn(ctx, c.store.InSQL(tx), id)
}

// RescheduleTx is [Client.Reschedule] in your transaction, on the terms of [Client.CancelTx].
// A job that was claimed after the transaction's snapshot counts as ready, and loses its lease.
func (c *Client) RescheduleTx(ctx context.Context, tx pgx.Tx, id int64, runAt time.Time) error {
	return rescheduleIn(ctx, c.store.InPgx(tx), id, runAt)
}

// RescheduleSQLTx is [Client.RescheduleTx] for database/sql.
func (c *Client) RescheduleSQLTx(ctx context.Context, tx SQLTx, id int64, runAt time.Time) error {
	return rescheduleIn(ctx, c.store.InSQL(tx), id, runAt)
}

func cancelIn(ctx context.Context, tx store.Tx, id int64) error {
	return failed(fmt.Sprintf("cancel job %d in a transaction", id), tx.Cancel(ctx, id))
}

func retryIn(ctx context.Context, tx store.Tx, id int64) error {
	return failed(fmt.Sprintf("retry job %d in a transaction", id), tx.Retry(ctx, id))
}

func rescheduleIn(ctx context.Context, tx store.Tx, id int64, runAt time.Time) error {
	return failed(fmt.Sprintf("reschedule job %d in a transaction", id), tx.Reschedule(ctx, id, runAt))
}
