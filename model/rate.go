package model

import (
	"cmp"
	"math"
	"time"
)

// bucket is what a rate-limited queue had left after its last claim.
type bucket struct {
	tokens float64
	at     time.Time
}

// Tokens returns how many jobs a queue may start now.
func (s State) Tokens(now time.Time, queue string) float64 {
	q := s.Queue(queue)
	if q.Rate == 0 {
		return math.Inf(1)
	}
	full := cmp.Or(float64(q.Burst), math.Ceil(q.Rate/10))
	if b, ok := s.buckets[queue]; ok {
		return min(full, b.tokens+q.Rate*max(now.Sub(b.at).Seconds(), 0))
	}
	return full
}

func (d *draft) spendTokens(queue string, jobs int) {
	if jobs > 0 && d.Queue(queue).Rate > 0 {
		d.buckets[queue] = bucket{d.Tokens(d.Now, queue) - float64(jobs), d.Now}
	}
}
