package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// installBusiness makes the application's own table, with an account for each key.
func installBusiness(ctx context.Context, url string) error {
	return execute(ctx, url, fmt.Sprintf(`CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL);
		INSERT INTO accounts SELECT id, 0 FROM generate_series(0, %d) id;
		ANALYZE accounts`, liveKeys-1))
}

// transact runs use in a transaction. A business transaction first updates the account of job n.
func (how via) transact(ctx context.Context, pool *pgxpool.Pool, n int64, use func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if how == viaBusiness {
			if _, err := tx.Exec(ctx, `UPDATE accounts SET balance = balance + 1 WHERE id = $1`, n%liveKeys); err != nil {
				return err
			}
		}
		return use(tx)
	})
}

func businessUpdates(ctx context.Context, url string) (int64, error) {
	return queryCount(ctx, url, `SELECT sum(balance)::bigint FROM accounts`)
}
