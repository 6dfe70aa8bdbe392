package store

import (
	"context"
	"slices"
)

// Violation is a row of braid.violation.
type Violation struct {
	Guarantee, Queue, Detail string
	Job                      int64
}

// AuditLanes checks some of the lanes that follow one. It returns the lane to go on after, or 0.
func (s *Store) AuditLanes(ctx context.Context, after int64) (found []Violation, next int64, err error) {
	found, err = s.violations(ctx, `SELECT * FROM braid.audit_lanes($1)`, after)
	if i := slices.IndexFunc(found, func(v Violation) bool { return v.Guarantee == "" }); i >= 0 {
		next = found[i].Job
		found = slices.Delete(found, i, i+1)
	}
	return found, next, err
}

// AuditSample is the jobs, and the keys with their queues, that are worth checking.
type AuditSample struct {
	Jobs, Queues []int64
	Keys         [][]byte
}

func (s *Store) AuditSample(ctx context.Context) (a AuditSample, err error) {
	err = s.read(ctx, `SELECT * FROM braid.audit_sample()`, nil, into(&a.Jobs, &a.Queues, &a.Keys))
	return a, err
}

func (s *Store) AuditJobs(ctx context.Context, jobs []int64) ([]Violation, error) {
	return s.violations(ctx, `SELECT * FROM braid.audit_jobs($1)`, jobs)
}

func (s *Store) AuditHolders(ctx context.Context, queues []int64, keys [][]byte) ([]Violation, error) {
	return s.violations(ctx, `SELECT * FROM braid.audit_holders($1, $2)`, queues, keys)
}

func (s *Store) violations(ctx context.Context, sql string, args ...any) ([]Violation, error) {
	return readAll(ctx, s, sql, args, func(v *Violation) []any { return []any{&v.Guarantee, &v.Queue, &v.Job, &v.Detail} })
}
