package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// lazyDeadline is context.WithDeadline, put off until something asks whether it has ended. A timer for
// every job slows the drain of tiny ones (see BenchmarkDeadline), and a handler that never asks has no use for one.
type lazyDeadline struct {
	parent context.Context
	at     time.Time

	once   sync.Once
	armed  atomic.Bool
	timed  context.Context
	cancel context.CancelFunc
}

func (c *lazyDeadline) arm() context.Context {
	c.once.Do(func() {
		c.timed, c.cancel = context.WithDeadline(c.parent, c.at)
		c.armed.Store(true)
	})
	return c.timed
}

// stop frees the timer. One that is armed later ends with the parent.
func (c *lazyDeadline) stop() {
	if c.armed.Load() {
		c.cancel()
	}
}

func (c *lazyDeadline) Deadline() (time.Time, bool) { return c.at, true }

func (c *lazyDeadline) Done() <-chan struct{} { return c.arm().Done() }

func (c *lazyDeadline) Err() error { return c.arm().Err() }

// Value reaches the timed context once there is one, which is how package context finds its cause and its children.
func (c *lazyDeadline) Value(key any) any {
	if c.armed.Load() {
		return c.timed.Value(key)
	}
	return c.parent.Value(key)
}
