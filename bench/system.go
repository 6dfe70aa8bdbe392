package main

import (
	"context"
	"os/exec"

	"github.com/jackc/pgx/v5/pgxpool"
)

// poolSize is the most connections that one producer or worker process opens, in every system.
const poolSize = 32

// A system is something that stores jobs, in a database of its own.
type system interface {
	install(ctx context.Context, url string) error
	// producer also gives the queue its shape.
	producer(ctx context.Context, url string, s shape) (producer, error)
	// unfinished asks the database how many jobs have not completed.
	unfinished(ctx context.Context, url string) (int64, error)
}

// A jobQueue is a system that also runs jobs.
type jobQueue interface {
	system
	// worker returns a process that speaks the protocol of worker.go.
	worker(ctx context.Context, url string, spec workerSpec) (*exec.Cmd, error)
}

// A producer enqueues jobs first to first+count-1 in one commit. It is safe for concurrent use.
type producer interface {
	enqueue(ctx context.Context, how via, first, count int64) error
	close()
}

// via says who owns an enqueue's transaction.
type via int

const (
	viaPool     via = iota // the library
	viaTx                  // the caller
	viaSQL                 // the caller, who uses no library
	viaBusiness            // the caller, who first updates a row of its own
)

func isPeer(s system) bool {
	_, isBraid := s.(braidQueue)
	return !isBraid
}

// analyzePeer gives a peer the statistics without which it plans badly. Braid gets no such help.
func analyzePeer(ctx context.Context, s system, db database) error {
	if !isPeer(s) {
		return nil
	}
	return execute(ctx, db.url, "ANALYZE")
}

func openPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = poolSize
	return pgxpool.NewWithConfig(ctx, config)
}

func withPool(ctx context.Context, url string, use func(*pgxpool.Pool) error) error {
	pool, err := openPool(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	return use(pool)
}

func execute(ctx context.Context, url, sql string, args ...any) error {
	return withPool(ctx, url, func(pool *pgxpool.Pool) error {
		_, err := pool.Exec(ctx, sql, args...)
		return err
	})
}

func queryCount(ctx context.Context, url, sql string) (count int64, err error) {
	err = withPool(ctx, url, func(pool *pgxpool.Pool) error {
		return pool.QueryRow(ctx, sql).Scan(&count)
	})
	return count, err
}
