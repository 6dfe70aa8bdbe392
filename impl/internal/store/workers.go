package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Presence is what a worker says of itself.
type Presence struct {
	Name          string
	Queues, Kinds []string
	// AnyKind lists the queues in which it takes every kind.
	AnyKind []string
}

func (s *Store) AnnounceWorker(ctx context.Context, p Presence) error {
	return s.step(ctx, `SELECT braid.announce_worker($1, $2, $3, $4)`, []any{p.Name, p.Queues, p.Kinds, p.AnyKind}, nil)
}

func (s *Store) RetireWorker(ctx context.Context, name string) error {
	return s.step(ctx, `SELECT braid.retire_worker($1)`, []any{name}, nil)
}

func (s *Store) RepairSequences(ctx context.Context) error {
	return s.step(ctx, `SELECT braid.repair_sequences()`, nil, nil)
}

// IsBusy reports whether one of the queues has a job that is ready or running.
func (s *Store) IsBusy(ctx context.Context, queues []string) (busy bool, err error) {
	err = s.read(ctx, `SELECT braid.is_busy($1)`, []any{queues}, into(&busy))
	return busy, err
}

// Subscribe returns a listening connection, or nil behind a pooler, where LISTEN would stick to a
// server connection that other clients get. A pooler gives itself away by inventing the backend's pid.
func (s *Store) Subscribe(ctx context.Context) (*pgx.Conn, error) {
	conn, err := s.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	var (
		channel string
		pid     uint32
	)
	err = conn.QueryRow(ctx, s.schema.Qualify(`SELECT braid.channel(), pg_catalog.pg_backend_pid()`)).Scan(&channel, &pid)
	if err != nil || pid != conn.Conn().PgConn().PID() {
		return nil, err
	}
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}
