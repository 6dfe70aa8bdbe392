package store

import (
	"cmp"
	"context"
	"time"

	"github.com/braid/braid/impl/internal/job"
)

// QueueSettings is impl.QueueSettings.
type QueueSettings struct {
	Width     int           `json:"width"`
	Strict    bool          `json:"strict"`
	MoveOn    bool          `json:"move_on"`
	Paused    bool          `json:"paused"`
	RateLimit float64       `json:"rate_limit"`
	RateBurst int           `json:"rate_burst"`
	Aging     time.Duration `json:"aging_ns"`
	KeepDead  time.Duration `json:"keep_dead_ns"`
}

func (s QueueSettings) check() error {
	switch {
	case s.Width < 1 || s.Width > job.MaxWidth:
		return job.Errorf(job.ErrInvalid, "the width must be 1 to %d, not %d", job.MaxWidth, s.Width)
	case s.RateLimit != 0 && !(s.RateLimit >= 1e-6 && s.RateLimit <= 1e9):
		return job.Errorf(job.ErrInvalid, "the rate limit must be 0, or from a millionth to a billion jobs a second, not %g", s.RateLimit)
	case s.RateBurst < 0 || s.RateBurst > 1e9:
		return job.Errorf(job.ErrInvalid, "the burst must be from 0 to a billion, not %d", s.RateBurst)
	case s.Aging < time.Microsecond:
		return job.Errorf(job.ErrInvalid, "aging must be positive, not %s", s.Aging)
	}
	return cmp.Or(job.CheckDuration("aging", s.Aging), job.CheckDuration("the time to keep dead jobs", s.KeepDead))
}

func (s *Store) Queue(ctx context.Context, queue string) (q QueueSettings, err error) {
	if err := job.CheckName("queue", queue); err != nil {
		return q, err
	}
	var agingUS, keepDeadUS int64
	err = s.read(ctx, `SELECT * FROM braid.queue_settings($1)`, []any{queue},
		into(&q.Width, &q.Strict, &q.MoveOn, &q.Paused, &q.RateLimit, &q.RateBurst, &agingUS, &keepDeadUS))
	q.Aging, q.KeepDead = microseconds(agingUS), microseconds(keepDeadUS)
	return q, err
}

func (s *Store) UpdateQueue(ctx context.Context, queue string, change func(*QueueSettings)) error {
	old, err := s.Queue(ctx, queue)
	if err != nil {
		return err
	}
	q := old
	change(&q)
	if err := q.check(); err != nil {
		return err
	}
	return s.step(ctx, `SELECT braid.set_queue($1, $2, $3, $4, $5, $6, $7, $8, $9)`, []any{
		queue, ifChanged(old.Width, q.Width), ifChanged(old.Strict, q.Strict), ifChanged(old.MoveOn, q.MoveOn),
		ifChanged(old.Paused, q.Paused), ifChanged(old.RateLimit, q.RateLimit), ifChanged(old.RateBurst, q.RateBurst),
		ifChanged(old.Aging.Microseconds(), q.Aging.Microseconds()), ifChanged(old.KeepDead.Microseconds(), q.KeepDead.Microseconds()),
	}, nil)
}

func (s *Store) SetKeepFinished(ctx context.Context, keep time.Duration) error {
	if err := job.CheckDuration("the time to keep finished jobs", keep); err != nil {
		return err
	}
	return s.step(ctx, `SELECT braid.set_keep_finished($1)`, []any{keep.Microseconds()}, nil)
}

func (s *Store) KeepFinished(ctx context.Context) (time.Duration, error) {
	var us int64
	err := s.read(ctx, `SELECT braid.keep_finished_us()`, nil, into(&us))
	return microseconds(us), err
}
