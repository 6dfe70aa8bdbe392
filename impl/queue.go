package impl

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// QueueSettings are a queue's row of braid.queue_meta. Changes reach running producers and workers by themselves.
type QueueSettings struct {
	// Width is the number of shards, 1 to 64. It can change at any time: keys keep their order,
	// and shards beyond a lower width still drain.
	Width int `json:"width"`
	// Strict lets a key have one job under way at a time. It binds the jobs claimed after it is
	// set. Clearing it frees every key, and the blocked jobs are claimed first.
	Strict bool `json:"strict"`
	// MoveOn frees a dead job's key in a strict queue, instead of holding it until a redrive or a discard.
	MoveOn bool `json:"move_on"`
	// Paused stops claims. Enqueues and running jobs go on.
	Paused bool `json:"paused"`
	// RateLimit is the most jobs claimed in a second, by all processes together, or 0 for no limit.
	RateLimit float64 `json:"rate_limit"`
	// RateBurst is how many jobs may start at once after a lull. The default is a tenth of a second's worth.
	RateBurst int `json:"rate_burst"`
	// Aging is the wait that raises a lane's priority by one level. It starts as a minute.
	Aging time.Duration `json:"aging_ns"`
	// KeepDead is how long dead jobs are kept, or 0 for ever.
	KeepDead time.Duration `json:"keep_dead_ns"`
}

func (s QueueSettings) check() error {
	switch {
	case s.Width < 1 || s.Width > maxWidth:
		return errorf(ErrInvalid, "the width must be 1 to %d, not %d", maxWidth, s.Width)
	case s.RateLimit != 0 && !(s.RateLimit >= 1e-6 && s.RateLimit <= 1e9):
		return errorf(ErrInvalid, "the rate limit must be 0, or from a millionth to a billion jobs a second, not %g", s.RateLimit)
	case s.RateBurst < 0 || s.RateBurst > 1e9:
		return errorf(ErrInvalid, "the burst must be from 0 to a billion, not %d", s.RateBurst)
	case s.Aging < time.Microsecond:
		return errorf(ErrInvalid, "aging must be positive, not %s", s.Aging)
	}
	return cmp.Or(checkDuration("aging", s.Aging), checkDuration("the time to keep dead jobs", s.KeepDead))
}

// Queue returns a queue's settings: the defaults, if it has never been set. See [Client.UpdateQueue].
func (c *Client) Queue(ctx context.Context, queue string) (QueueSettings, error) {
	s, err := c.settings(ctx, queue)
	return s, failed(fmt.Sprintf("read queue %q", queue), err)
}

func (c *Client) settings(ctx context.Context, queue string) (s QueueSettings, err error) {
	if err := checkName("queue", queue); err != nil {
		return s, err
	}
	var agingUS, keepDeadUS int64
	err = c.read(ctx, `SELECT * FROM braid.queue_settings($1)`, []any{queue},
		into(&s.Width, &s.Strict, &s.MoveOn, &s.Paused, &s.RateLimit, &s.RateBurst, &agingUS, &keepDeadUS))
	s.Aging, s.KeepDead = microseconds(agingUS), microseconds(keepDeadUS)
	return s, err
}

// UpdateQueue calls change on a queue's settings and stores the fields that it changed,
// creating the queue if need be.
func (c *Client) UpdateQueue(ctx context.Context, queue string, change func(*QueueSettings)) error {
	return failed(fmt.Sprintf("set queue %q", queue), c.updateQueue(ctx, queue, change))
}

func (c *Client) updateQueue(ctx context.Context, queue string, change func(*QueueSettings)) error {
	old, err := c.settings(ctx, queue)
	if err != nil {
		return err
	}
	s := old
	change(&s)
	if err := s.check(); err != nil {
		return err
	}
	return c.step(ctx, `SELECT braid.set_queue($1, $2, $3, $4, $5, $6, $7, $8, $9)`, []any{
		queue, ifChanged(old.Width, s.Width), ifChanged(old.Strict, s.Strict), ifChanged(old.MoveOn, s.MoveOn),
		ifChanged(old.Paused, s.Paused), ifChanged(old.RateLimit, s.RateLimit), ifChanged(old.RateBurst, s.RateBurst),
		ifChanged(old.Aging.Microseconds(), s.Aging.Microseconds()), ifChanged(old.KeepDead.Microseconds(), s.KeepDead.Microseconds()),
	}, nil)
}

func ifChanged[T comparable](old, value T) any {
	if value == old {
		return nil
	}
	return value
}

// SetShards sets a queue's width, from 1 to 64. It needs no pause: each key keeps its order, and
// shards beyond a lower width still drain.
func (c *Client) SetShards(ctx context.Context, queue string, width int) error {
	return c.UpdateQueue(ctx, queue, func(s *QueueSettings) { s.Width = width })
}

// Pause stops claims on a queue, in every process.
func (c *Client) Pause(ctx context.Context, queue string) error {
	return c.UpdateQueue(ctx, queue, func(s *QueueSettings) { s.Paused = true })
}

// Resume undoes [Client.Pause].
func (c *Client) Resume(ctx context.Context, queue string) error {
	return c.UpdateQueue(ctx, queue, func(s *QueueSettings) { s.Paused = false })
}

// SetKeepFinished sets, for all queues, how long a completed or cancelled job stays visible at least.
// It starts as 30 seconds. It is also the period of rotation, so the ring holds up to about
// twice that long's worth of finished jobs.
func (c *Client) SetKeepFinished(ctx context.Context, keep time.Duration) error {
	err := checkDuration("the time to keep finished jobs", keep)
	if err == nil {
		err = c.step(ctx, `SELECT braid.set_keep_finished($1)`, []any{keep.Microseconds()}, nil)
	}
	return failed("set the time to keep finished jobs", err)
}
