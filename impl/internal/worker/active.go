package worker

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/braid/braid/impl/internal/job"
)

// standing is how far a job is suspected of killing its process. A rescue costs every job of the
// process an attempt, and they come back side by side, so the innocent would die with the guilty.
// A suspect therefore runs apart from all other rescued jobs.
type standing int8

const (
	unsuspected standing = iota
	rescued
	suspect
)

const (
	rescuesToSuspect = 3
	// suspectSpacing spreads out the jobs that are handed back, so that they return one at a time.
	suspectSpacing = 20 * time.Millisecond
	// suspectHeadStart is how long a suspect's queue waits for it before the next claim. If the
	// process died between that claim and the handing back, the jobs would be charged all the same.
	suspectHeadStart = time.Second
)

func standingOf(j *job.Claimed) standing {
	switch {
	case j.Rescues == 0:
		return unsuspected
	case j.Rescues >= rescuesToSuspect || j.Attempt >= j.MaxAttempts:
		return suspect
	}
	return rescued
}

// attempts is the set of a worker's jobs between their claim and their report.
type attempts struct {
	mu           sync.Mutex
	all          []*attempt
	byStanding   [suspect + 1]int
	suspectSince time.Time
	emptied      signal
	abandoned    chan struct{} // closed when nothing reads reports any more
}

// add takes in claimed jobs, and marks for handing back those that may not run beside the others.
// It returns the suspect that it let in, if any.
func (s *attempts) add(claimed []attempt) (admitted *attempt) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	turnedAway := 0
	for i := range claimed {
		a := &claimed[i]
		a.index, a.renewedAt = len(s.all), now
		s.all = append(s.all, a)
		switch standing := standingOf(a.job); {
		case a.failure != nil || standing == unsuspected:
		case s.byStanding[suspect] > 0 || standing == suspect && s.byStanding[rescued] > 0:
			turnedAway++
			a.fail(job.Snooze(min(now.Sub(s.suspectSince), time.Minute) +
				time.Duration(turnedAway)*suspectSpacing + rand.N(suspectSpacing)))
		default:
			if s.byStanding[rescued] == 0 {
				s.suspectSince = now
			}
			if standing == suspect {
				admitted = a
			}
			a.standing = standing
			s.byStanding[standing]++
		}
	}
	return admitted
}

// acquit stops an attempt from keeping others away. The caller holds mu.
func (s *attempts) acquit(a *attempt) {
	if a.standing != unsuspected {
		s.byStanding[a.standing]--
		a.standing = unsuspected
	}
}

// lose tells an attempt that its lease is gone. Its handler may never return, and
// must not keep the job's next attempt, or any other rescued job, away for ever.
func (s *attempts) lose(a *attempt) {
	a.cancel(job.ErrLeaseLost)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.acquit(a)
}

func (s *attempts) remove(reported []*attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range reported {
		last := len(s.all) - 1
		s.all[a.index], s.all[last].index = s.all[last], a.index
		s.all[last] = nil
		s.all = s.all[:last]
		s.acquit(a)
	}
	if len(s.all) == 0 {
		s.emptied.send()
	}
}

// submit queues a finished attempt for reporting, unless the worker has given up on it.
func (s *attempts) submit(a *attempt, reports chan<- *attempt) bool {
	select {
	case reports <- a:
		return true
	default:
	}
	select {
	case reports <- a:
		return true
	case <-s.abandoned:
		return false
	}
}

func (s *attempts) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.all)
}

// awaitNone returns how many attempts are left, once that is none or ctx has ended.
func (s *attempts) awaitNone(ctx context.Context) int {
	for {
		if n := s.count(); n == 0 || !sleep(ctx, time.Hour, s.emptied) {
			return n
		}
	}
}

func (s *attempts) each(visit func(*attempt)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.all {
		visit(a)
	}
}

func (s *attempts) cancelAll(cause error) {
	s.each(func(a *attempt) { a.cancel(cause) })
}
