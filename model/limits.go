package model

import (
	"cmp"
	"math"
	"time"
)

const maxLimit = 1_000_000

// Limits say how a queue's keys share it. Zero is no limit.
type Limits struct {
	MaxRunning       int
	MaxRunningPerKey int
	KeyRate          float64 // jobs of one key claimed in a second
	KeyBurst         int     // zero is a tenth of a second's worth
	Fair             bool    // keys take turns
}

// ByKey reports whether a claim chooses among keys, and not among lanes.
func (l Limits) ByKey() bool { return l.MaxRunningPerKey > 0 || l.KeyRate > 0 || l.Fair }

func (q Queue) validLimits() bool {
	return min(q.MaxRunning, q.MaxRunningPerKey, q.KeyBurst) >= 0 && max(q.MaxRunning, q.MaxRunningPerKey) <= maxLimit &&
		q.KeyRate >= 0 && (!q.Strict || !q.ByKey())
}

// Leases counts the live leases of a queue, and those of one of its keys. No ending has anything to give back (WithinLimit).
func (s State) Leases(queue, key string) (inQueue, ofKey int) {
	for i := range s.entries {
		if e := &s.entries[i]; e.Claimed && !e.Ended && e.Queue == queue {
			if inQueue++; s.jobs[e.Job].Key == key {
				ofKey++
			}
		}
	}
	return inQueue, ofKey
}

func placesLeft(limit, taken int) float64 {
	if limit == 0 {
		return math.Inf(1)
	}
	return float64(max(limit-taken, 0))
}

// Room returns how many jobs a queue's limit and its rate let start now.
func (s State) Room(now time.Time, queue string) float64 {
	running, _ := s.Leases(queue, "")
	return min(placesLeft(s.Queue(queue).MaxRunning, running), math.Floor(s.Tokens(now, queue)))
}

// KeyRoom is Room for one key. Jobs that have none are not limited.
func (s State) KeyRoom(now time.Time, queue, key string) float64 {
	if key == "" {
		return math.Inf(1)
	}
	_, running := s.Leases(queue, key)
	return min(placesLeft(s.Queue(queue).MaxRunningPerKey, running), math.Floor(s.KeyTokens(now, queue, key)))
}

// KeyTokens returns how many jobs a key's rate lets start now.
func (s State) KeyTokens(now time.Time, queue, key string) float64 {
	q := s.Queue(queue)
	if key == "" {
		return math.Inf(1)
	}
	return s.tokens(now, queueKey{queue, key}, q.KeyRate, q.KeyBurst)
}

// starting is what a job found as it was last claimed. Only Check reads it.
type starting struct {
	limits Limits
	moment int64
}

// No more jobs run that had begun when this one did than its limits allowed.
func (c *checker) withinLimit(j Job) bool {
	if j.State != Running || j.started.limits == (Limits{}) {
		return true
	}
	inQueue, ofKey := 0, 0
	for _, o := range c.jobs {
		if o.State == Running && o.Queue == j.Queue && o.started.moment <= j.started.moment {
			if inQueue++; j.Key != "" && o.Key == j.Key {
				ofKey++
			}
		}
	}
	return inQueue <= cmp.Or(j.started.limits.MaxRunning, inQueue) && ofKey <= cmp.Or(j.started.limits.MaxRunningPerKey, ofKey)
}
