package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Subscribe returns a listening connection, or nil behind a pooler, where LISTEN would stick to a
// server connection that other clients get. A pooler gives itself away by inventing the backend's pid.
// The caller has [Own.RoomToListen], and loses it if the server has none.
func (o *Own) Subscribe(ctx context.Context) (*pgx.Conn, error) {
	pool, err := connectOne(ctx, o.config)
	if sqlState(err) == codeTooManyConnections {
		o.mu.Lock()
		o.stopListening()
		o.mu.Unlock()
		o.onRefusal(err)
	}
	if err != nil {
		return nil, err
	}
	defer o.background.Go(pool.Close)
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	var (
		channel string
		pid     uint32
	)
	err = conn.QueryRow(ctx, o.origin.schema.Qualify(`SELECT braid.channel(), pg_catalog.pg_backend_pid()`)).Scan(&channel, &pid)
	if err != nil || pid != conn.Conn().PgConn().PID() {
		return nil, err
	}
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}
