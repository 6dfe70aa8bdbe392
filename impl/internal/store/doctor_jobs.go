package store

import "context"

// UnhandledKind is a row of braid.unhandled_kinds.
type UnhandledKind struct {
	Queue, Kind string
	Job         int64
}

func (s *Store) UnhandledKinds(ctx context.Context, queues []string) ([]UnhandledKind, error) {
	return readAll(ctx, s, `SELECT * FROM braid.unhandled_kinds($1)`, []any{queues}, func(u *UnhandledKind) []any {
		return []any{&u.Queue, &u.Kind, &u.Job}
	})
}

// StuckKey is a row of braid.stuck_keys.
type StuckKey struct {
	Queue, Error string
	Key          []byte
	Job, Keys    int64
}

func (s *Store) StuckKeys(ctx context.Context, queues []string) ([]StuckKey, error) {
	return readAll(ctx, s, `SELECT * FROM braid.stuck_keys($1)`, []any{queues}, func(k *StuckKey) []any {
		return []any{&k.Queue, &k.Key, &k.Job, &k.Error, &k.Keys}
	})
}

// FailingQueue is a row of braid.failing_queues.
type FailingQueue struct {
	Queue, Error  string
	Attempts, Job int64
}

func (s *Store) FailingQueues(ctx context.Context, queues []string) ([]FailingQueue, error) {
	return readAll(ctx, s, `SELECT * FROM braid.failing_queues($1)`, []any{queues}, func(q *FailingQueue) []any {
		return []any{&q.Queue, &q.Attempts, &q.Job, &q.Error}
	})
}

// LongAttempt is a row of braid.long_attempts.
type LongAttempt struct {
	Queue, Kind, Worker               string
	Job, RunningNS, UsualNS, Attempts int64
}

func (s *Store) LongAttempts(ctx context.Context, queues []string) ([]LongAttempt, error) {
	return readAll(ctx, s, `SELECT * FROM braid.long_attempts($1)`, []any{queues}, func(a *LongAttempt) []any {
		return []any{&a.Queue, &a.Kind, &a.Job, &a.Worker, &a.RunningNS, &a.UsualNS, &a.Attempts}
	})
}
