package worker

import "sync"

// QueueSet is impl.QueueSet.
type QueueSet struct {
	mu      sync.Mutex
	queues  map[string]int
	workers map[*worker]bool
}

func (s *QueueSet) Add(name string, concurrency int) error {
	if err := checkQueue(name, concurrency); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues == nil {
		s.queues = map[string]int{}
	}
	s.queues[name] = concurrency
	for w := range s.workers {
		w.follow(name, concurrency, true)
	}
	return nil
}

func (s *QueueSet) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.queues[name]; !ok {
		return
	}
	delete(s.queues, name)
	for w := range s.workers {
		w.follow(name, 0, false)
	}
}

// join has a worker follow the set, until it leaves.
func (s *QueueSet) join(w *worker) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.workers == nil {
		s.workers = map[*worker]bool{}
	}
	s.workers[w] = true
	for name, concurrency := range s.queues {
		w.follow(name, concurrency, true)
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.workers, w)
	}
}
