package store

import (
	"context"
	"time"
)

// LastTick also returns the database's time.
func (s *Store) LastTick(ctx context.Context, schedule string) (last, now time.Time, err error) {
	err = s.step(ctx, `SELECT * FROM braid.last_tick($1)`, []any{schedule}, into(&last, &now))
	return last, now, err
}

// TakeTick reports whether this transaction is the one to enqueue the tick's job.
func (tx Tx) TakeTick(ctx context.Context, schedule string, tick time.Time) (taken bool, err error) {
	// A worker that freezes here must not keep the tick from the others.
	if err := tx.query(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5s'`, nil, nil); err != nil {
		return false, err
	}
	err = tx.call(ctx, `SELECT braid.take_tick($1, $2)`, []any{schedule, tick}, into(&taken))
	return taken, err
}
