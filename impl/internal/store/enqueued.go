package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl/internal/schema"
)

// RowQuery reads one row through a caller's pool, connection or transaction.
type RowQuery func(ctx context.Context, query string, args ...any) pgx.Row

// UnendedJobs returns, as a JSON array in id order, the jobs of a kind that have not ended.
// It sees those that the caller's transaction has yet to commit.
func (query RowQuery) UnendedJobs(ctx context.Context, in schema.Name, queue, kind string) (text []byte, err error) {
	err = query(ctx, in.Qualify(`
		SELECT coalesce(json_agg(j ORDER BY j.id), '[]')::text
		FROM (SELECT id, args, encode(ordering_key_bytes, 'base64') AS keybytes, priority, max_attempts AS maxattempts,
		             metadata, state, CASE state WHEN 'scheduled' THEN run_at END AS runat
		      FROM braid.jobs WHERE queue = $1 AND kind = $2 AND state NOT IN ('completed', 'cancelled', 'dead')) j`),
		queue, kind).Scan(&text)
	return text, err
}
