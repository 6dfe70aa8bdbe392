package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// Tx is an open transaction, whatever the driver.
type Tx struct {
	store *Store
	query querier
}

func (s *Store) InPgx(tx pgx.Tx) Tx { return Tx{s, pgxQuerier(tx)} }

// call points a statement at the store's schema.
func (tx Tx) call(ctx context.Context, sql string, args []any, each rowFunc) error {
	return tx.query(ctx, tx.store.schema.Qualify(sql), args, each)
}

// Transact runs a transaction that needs several round trips. It must take no lock that a worker waits for.
func (s *Store) Transact(ctx context.Context, run func(Tx) error) error {
	return s.transact(ctx, func(tx pgx.Tx) error { return run(s.InPgx(tx)) })
}

func (s *Store) transact(ctx context.Context, run func(pgx.Tx) error) (err error) {
	conn, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer func() { s.release(ctx, conn, err) }()
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{
		BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; " +
			"SET LOCAL idle_in_transaction_session_timeout = '30s'", // for a client that vanishes between two round trips
	})
	if err != nil {
		return err
	}
	if err := run(tx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return UnlessRolledBack(tx.Commit(ctx))
}

// WithSavepoint keeps a caller from committing half of a call that failed between two statements.
func (tx Tx) WithSavepoint(ctx context.Context, run func() error) error {
	if err := tx.query(ctx, "SAVEPOINT braid_enqueue", nil, nil); err != nil {
		return err
	}
	err := run()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	if err != nil {
		err = errors.Join(err, tx.query(ctx, "ROLLBACK TO braid_enqueue", nil, nil))
	}
	return errors.Join(err, tx.query(ctx, "RELEASE braid_enqueue", nil, nil))
}
