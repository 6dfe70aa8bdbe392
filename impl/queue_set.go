package impl

import (
	"fmt"

	"github.com/braid/braid/impl/internal/worker"
)

// QueueSet adds queues to the workers whose [WorkConfig] has it, before they start or while they run.
// Their jobs go to the handlers of their kinds. The zero value is empty, and it is safe for concurrent use.
type QueueSet struct{ inner worker.QueueSet }

// Add has the workers take a queue's jobs, so many at once in each, or as many as its WorkConfig says for 0.
// It also changes the concurrency of a queue that they have already.
func (s *QueueSet) Add(queue string, concurrency int) error {
	return failed(fmt.Sprintf("add queue %.130q", queue), s.inner.Add(queue, concurrency))
}

// Remove undoes Add. Jobs that are running, or that a claim under way takes, run to their end.
func (s *QueueSet) Remove(queue string) { s.inner.Remove(queue) }

func (s *QueueSet) internal() *worker.QueueSet {
	if s == nil {
		return &worker.QueueSet{}
	}
	return &s.inner
}
