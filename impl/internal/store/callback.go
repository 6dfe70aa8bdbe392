package store

import (
	"context"
	"encoding/json"

	"github.com/braid/braid/impl/internal/job"
)

// RegisterCallback returns "" if the lease is lost.
func (s *Store) RegisterCallback(ctx context.Context, l job.Lease) (token string, err error) {
	if err := l.Check(); err != nil {
		return "", err
	}
	return stepFor[string](ctx, s, `SELECT coalesce(braid.register_callback($1, $2, $3, $4), '')`, l.Lane, l.Seq, l.LastSeq, l.Token)
}

func (s *Store) CompleteCallback(ctx context.Context, token string) error {
	return s.answer(ctx, `SELECT braid.complete_callback($1)`, job.StorableText(token))
}

func (s *Store) FailCallback(ctx context.Context, token, reason string) error {
	return s.answer(ctx, `SELECT braid.fail_callback($1, $2)`, job.StorableText(token), job.StorableText(reason))
}

func (s *Store) ResumeCallback(ctx context.Context, token string, payload json.RawMessage) error {
	return s.answer(ctx, `SELECT braid.resume_callback($1, $2)`, job.StorableText(token), string(payload))
}

func (s *Store) answer(ctx context.Context, sql string, args ...any) error {
	recorded, err := stepFor[bool](ctx, s, sql, args...)
	if err == nil && !recorded {
		return job.Errorf(job.ErrNotFound, "the token is unknown, void or already answered")
	}
	return err
}
