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

// Store is one schema, reached through the user's pool or through a worker's own connections.
type Store struct {
	schema   schema.Name
	pool     *pgxpool.Pool // the user's; nil if only callers' transactions are used
	overflow *overflow
	own      *Own // of a worker's store, which leaves pool to the handlers
	purpose  Purpose
	probedAt atomic.Pointer[time.Time]
	verified atomic.Bool // whether the schema's version has been seen to match
}

func New(pool *pgxpool.Pool, name schema.Name) *Store {
	return &Store{schema: name, pool: pool, overflow: &overflow{main: pool}}
}

var errNoPool = job.Errorf(job.ErrInvalid, "this client has no pool, so it can only work in your transactions")

// pooledConn names heldConn's field, which would otherwise hide the method Conn.
type pooledConn = pgxpool.Conn

// heldConn is a connection, and the way back to where it came from.
type heldConn struct {
	*pooledConn
	giveBack func()
}

func (s *Store) acquire(ctx context.Context) (*heldConn, error) {
	switch {
	case s.pool == nil:
		return nil, errNoPool
	case s.own != nil:
		return s.own.acquire(ctx, s.purpose)
	}
	return s.overflow.acquire(ctx)
}

// release gives a connection back with no transaction open.
func (s *Store) release(ctx context.Context, conn *heldConn, err error) {
	if pg := conn.Conn().PgConn(); !pg.IsClosed() && pg.TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		_, _ = conn.Exec(ctx, "ROLLBACK") // on failure the pool discards the connection
	}
	s.NoticeDemotion(err) // first, or the next call could be given this connection
	conn.giveBack()
}

// connectTimeout bounds a login of Braid's own, unless the user's pool has a bound.
const connectTimeout = 5 * time.Second

func configOfOne(like *pgxpool.Pool) *pgxpool.Config {
	config := like.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	return config
}

// connectOne returns a pool whose one connection is open.
func connectOne(ctx context.Context, config *pgxpool.Config) (*pgxpool.Pool, error) {
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	if err := pool.AcquireFunc(ctx, func(*pgxpool.Conn) error { return nil }); err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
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
	err = s.pool.QueryRow(waiting, `SELECT pg_catalog.current_setting('transaction_read_only')::boolean`).Scan(&readOnly)
	if err == nil && readOnly {
		s.DropConnections()
	}
}

// DropConnections includes the handlers' pool, whose connections took the same path
// as the worker's own, and fail where Braid does not see it.
func (s *Store) DropConnections() {
	s.pool.Reset()
	if s.own != nil {
		s.own.reset()
	}
}
