// Package store has one typed method for each call of the SQL. No other package of the
// engine holds a statement, but for schema, which installs what these call.
package store

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/schema"
)

// Store is one schema, reached through one pool.
type Store struct {
	schema   schema.Name
	pool     *pgxpool.Pool // nil if only callers' transactions are used
	origin   *Store        // of a worker's own store: the one whose pool the handlers use
	probedAt atomic.Pointer[time.Time]
	verified atomic.Bool // whether the schema's version has been seen to match
}

func New(pool *pgxpool.Pool, name schema.Name) *Store { return &Store{schema: name, pool: pool} }

// WithOwnPool returns a twin, which must be closed. Its connections are opened as they are needed.
func (s *Store) WithOwnPool(ctx context.Context, size int32, connectTimeout time.Duration) (*Store, error) {
	if s.pool == nil {
		return nil, errNoPool
	}
	config := s.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return &Store{schema: s.schema, pool: pool, origin: s}, err
}

func (s *Store) Close() { s.pool.Close() }

var errNoPool = job.Errorf(job.ErrInvalid, "this client has no pool, so it can only work in your transactions")

func (s *Store) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	if s.pool == nil {
		return nil, errNoPool
	}
	return s.pool.Acquire(ctx)
}

// release returns a connection to the pool with no transaction open.
func (s *Store) release(ctx context.Context, conn *pgxpool.Conn, err error) {
	if pg := conn.Conn().PgConn(); !pg.IsClosed() && pg.TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		_, _ = conn.Exec(ctx, "ROLLBACK") // on failure the pool discards the connection
	}
	if s.origin != nil && conn.Conn().IsClosed() {
		// pgx takes up to 15 s to give up on a hung connection, and a worker has no place to spare for it.
		conn.Hijack()
	}
	conn.Release()
	s.NoticeDemotion(err)
}

// NoticeDemotion drops the pool's connections once one turns out to be read-only. Those to a
// primary that was demoted stay healthy and useless.
func (s *Store) NoticeDemotion(err error) {
	if s.pool != nil && sqlState(err) == codeReadOnly {
		s.DropConnections()
	}
}

// probeEvery bounds how often, and for how long, handlers' errors have their pool asked whether it can write.
const probeEvery = time.Second

// SuspectDemotion is NoticeDemotion for a handler's error, which may as well come from a transaction
// that it began as read-only, or from another database.
func (s *Store) SuspectDemotion(ctx context.Context, err error) {
	if sqlState(err) != codeReadOnly {
		return
	}
	now, last := time.Now(), s.probedAt.Load()
	if last != nil && now.Sub(*last) < probeEvery || !s.probedAt.CompareAndSwap(last, &now) {
		return
	}
	waiting, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeEvery)
	defer cancel()
	var readOnly bool
	err = s.origin.pool.QueryRow(waiting, `SELECT pg_catalog.current_setting('transaction_read_only')::boolean`).Scan(&readOnly)
	if err == nil && readOnly {
		s.DropConnections()
	}
}

// DropConnections includes the handlers' pool, whose connections took the same path
// as the worker's own, and fail where Braid does not see it.
func (s *Store) DropConnections() {
	for ; s != nil; s = s.origin {
		s.pool.Reset()
	}
}

// DropOwnConnections leaves the handlers' pool alone.
func (s *Store) DropOwnConnections() { s.pool.Reset() }
