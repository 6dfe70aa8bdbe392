package main

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// plainTable is no queue: it shows what PostgreSQL takes to store the same rows with INSERT, or with COPY.
type plainTable struct{ copies bool }

func (plainTable) install(ctx context.Context, url string) error {
	return execute(ctx, url, `CREATE TABLE jobs (
		id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
		queue text NOT NULL, kind text NOT NULL, args json NOT NULL, key text, metadata jsonb)`)
}

func (plainTable) unfinished(ctx context.Context, url string) (int64, error) {
	return queryCount(ctx, url, `SELECT count(*) FROM jobs`)
}

func (t plainTable) producer(ctx context.Context, url string, s shape) (producer, error) {
	pool, err := openPool(ctx, url)
	if t.copies {
		return copyProducer{pool, s}, err
	}
	return insertProducer{pool, s}, err
}

type insertProducer struct {
	pool  *pgxpool.Pool
	shape shape
}

func (p insertProducer) enqueue(ctx context.Context, how via, first, count int64) error {
	var names, keys []string
	var tasks []task
	var metadata [][]byte
	for n := first; n < first+count; n++ {
		job := p.shape.task(n)
		names, tasks = append(names, job.Kind()), append(tasks, job)
		keys, metadata = append(keys, p.shape.key(n)), append(metadata, p.shape.metadataJSON(n))
	}
	const insert = `INSERT INTO jobs (queue, kind, args, key, metadata) `
	sql, args := insert+`VALUES ($1, $2, $3, $4, $5)`, []any{queue, names[0], tasks[0], keys[0], metadata[0]}
	if count > 1 {
		sql, args = insert+`SELECT $1, * FROM unnest($2::text[], $3::json[], $4::text[], $5::jsonb[])`, []any{queue, names, tasks, keys, metadata}
	}
	if how == viaPool {
		_, err := p.pool.Exec(ctx, sql, args...)
		return err
	}
	return how.transact(ctx, p.pool, first, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	})
}

func (p insertProducer) close() { p.pool.Close() }

type copyProducer struct {
	pool  *pgxpool.Pool
	shape shape
}

func (p copyProducer) enqueue(ctx context.Context, _ via, first, count int64) error {
	rows := pgx.CopyFromSlice(int(count), func(i int) ([]any, error) {
		job := p.shape.task(first + int64(i))
		args, err := json.Marshal(job)
		return []any{queue, job.Kind(), args}, err
	})
	_, err := p.pool.CopyFrom(ctx, pgx.Identifier{"jobs"}, []string{"queue", "kind", "args"}, rows)
	return err
}

func (p copyProducer) close() { p.pool.Close() }
