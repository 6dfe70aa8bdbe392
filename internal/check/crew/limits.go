package crew

import (
	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

// SetLimits puts a plan's limits in a queue's settings.
func SetLimits(q *impl.QueueSettings, l traces.Limits) {
	q.MaxRunning, q.MaxRunningPerKey, q.KeyRateLimit, q.KeyRateBurst, q.Fair = l.MaxRunning, l.MaxRunningPerKey, l.KeyRate, l.KeyBurst, l.Fair
}

// hasRoom reports whether no limit of its queue or its key can be holding a ready job back.
func (s *state) hasRoom(j *job) bool {
	limits, inQueue, ofKey := s.queues[j.queue].limits, 0, 0
	for _, a := range s.attempts {
		if a.job.queue != j.queue {
			continue
		}
		sameKey := j.Key != "" && a.job.Key == j.Key
		if sameKey && limits.KeyRate > 0 && float64(s.millis-a.claim.At)*limits.KeyRate <= 1000 {
			return false
		}
		if a.open() {
			if inQueue++; sameKey {
				ofKey++
			}
		}
	}
	return (limits.MaxRunning == 0 || inQueue < limits.MaxRunning) && (limits.MaxRunningPerKey == 0 || ofKey < limits.MaxRunningPerKey)
}
