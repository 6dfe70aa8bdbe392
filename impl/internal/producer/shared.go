package producer

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/impl/internal/pack"
	"github.com/braid/braid/impl/internal/store"
)

// A lane lock is held through the commit, so PostgreSQL cannot group the commits of one lane.
// The client does it instead: calls that arrive while one is in flight go together in the next.
const (
	maxSharedJobs  = 50       // of one call
	maxSharedBytes = 64 << 10 // of one call
	maxSharedCalls = 256      // in one commit
)

// Callers in a loop come back just after their commit. If the next one left at once, each would wait
// for two. So after a slow commit the next waits a moment for them, but seldom while they do not come.
const (
	slowCommit   = 2 * time.Millisecond
	returnLinger = time.Millisecond
	lingerRest   = 32 // commits
)

// shareableLane returns the one lane that a small call goes to. A unique job is left out
// because it can wait for someone else's transaction.
func (p *Producer) shareableLane(jobs []pack.Job) (pack.Lane, bool) {
	if len(jobs) > maxSharedJobs {
		return pack.Lane{}, false
	}
	width := int(p.routes.of(jobs[0].Queue).width.Load())
	lane, size := jobs[0].Lane(width), 0
	for i := range jobs {
		size += len(jobs[i].Args)
		if jobs[i].Lane(width) != lane || jobs[i].Fingerprint != "" || size > maxSharedBytes {
			return pack.Lane{}, false
		}
	}
	return lane, true
}

type commitFunc func(context.Context, []pack.Job) ([]store.Enqueued, error)

type sharedCommits struct {
	mu      sync.Mutex
	waiting map[pack.Lane][]*sharedCall // a lane is present while a commit to it is in flight
	lingers map[pack.Lane]linger
	resting int // slow commits that will not linger
}

// A linger lasts until its lane has enough waiting calls.
type linger struct {
	enough int
	done   chan struct{}
}

type sharedCall struct {
	ctx     context.Context
	jobs    []pack.Job
	done    chan struct{}
	results []store.Enqueued
	err     error
}

func (s *sharedCommits) enqueue(ctx context.Context, lane pack.Lane, jobs []pack.Job, commit commitFunc) ([]store.Enqueued, error) {
	s.mu.Lock()
	others, busy := s.waiting[lane]
	if !busy {
		if s.waiting == nil {
			s.waiting, s.lingers = map[pack.Lane][]*sharedCall{}, map[pack.Lane]linger{}
		}
		s.waiting[lane] = nil
		s.mu.Unlock()
		defer func() {
			if calls := s.next(lane); calls != nil {
				go s.serve(lane, calls, commit)
			}
		}()
		return commit(ctx, jobs)
	}
	for i := range jobs { // a caller who gives up may reuse its buffers while they are being sent
		jobs[i].Args = bytes.Clone(jobs[i].Args)
	}
	call := &sharedCall{ctx: ctx, jobs: jobs, done: make(chan struct{})}
	s.waiting[lane] = append(others, call)
	if l, ok := s.lingers[lane]; ok && len(others)+1 >= l.enough {
		delete(s.lingers, lane)
		close(l.done)
	}
	s.mu.Unlock()

	select {
	case <-call.done:
		return call.results, call.err
	case <-ctx.Done():
		if s.withdraw(lane, call) {
			return nil, ctx.Err()
		}
		return nil, store.UnlessRolledBack(ctx.Err())
	}
}

// withdraw reports whether the call was still waiting, and so will never be sent.
func (s *sharedCommits) withdraw(lane pack.Lane, call *sharedCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.waiting[lane], call)
	if i >= 0 {
		s.waiting[lane] = slices.Delete(s.waiting[lane], i, i+1)
	}
	return i >= 0
}

// next takes the calls of the next commit, or marks the lane idle and returns nil.
func (s *sharedCommits) next(lane pack.Lane) []*sharedCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.waiting[lane]
	if len(calls) == 0 {
		delete(s.waiting, lane)
		return nil
	}
	n := min(len(calls), maxSharedCalls)
	s.waiting[lane] = calls[n:]
	return calls[:n:n]
}

func (s *sharedCommits) serve(lane pack.Lane, calls []*sharedCall, commit commitFunc) {
	for ; calls != nil; calls = s.next(lane) {
		began := time.Now()
		results, err := commitTogether(calls, commit)
		wait := func() {}
		if time.Since(began) >= slowCommit {
			wait = s.expect(lane, len(calls))
		}
		answer(calls, results, err, commit)
		wait()
	}
}

// expect is told of callers who are about to be answered, and returns a wait for their next calls.
func (s *sharedCommits) expect(lane pack.Lane, callers int) (wait func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := linger{len(s.waiting[lane]) + callers, make(chan struct{})}
	if s.resting > 0 || l.enough > maxSharedCalls {
		s.resting = max(s.resting-1, 0)
		return func() {}
	}
	s.lingers[lane] = l
	return func() {
		select {
		case <-l.done:
		case <-time.After(returnLinger):
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.lingers, lane)
		if missing := l.enough - len(s.waiting[lane]); missing > callers/2 {
			s.resting = lingerRest
		}
	}
}

// commitTogether goes on for as long as any of the callers waits.
func commitTogether(calls []*sharedCall, commit commitFunc) ([]store.Enqueued, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(calls[0].ctx))
	defer cancel()
	var (
		jobs []pack.Job
		gone atomic.Int32
	)
	for _, call := range calls {
		jobs = append(jobs, call.jobs...)
		stop := context.AfterFunc(call.ctx, func() {
			if int(gone.Add(1)) == len(calls) {
				cancel()
			}
		})
		defer stop()
	}
	return commit(ctx, jobs)
}

// answer hands each call its part of a commit's result. If the database refused the whole,
// each call is sent alone, so that only the bad one fails.
func answer(calls []*sharedCall, results []store.Enqueued, err error, commit commitFunc) {
	for _, call := range calls {
		switch n := len(call.jobs); {
		case err == nil:
			call.results, results = results[:n:n], results[n:]
		case store.RolledBack(err) && len(calls) > 1:
			call.results, call.err = commit(call.ctx, call.jobs)
		default:
			call.err = err
		}
		close(call.done)
	}
}

// WaitingCalls is how many enqueues are waiting for the next shared commit.
func (p *Producer) WaitingCalls() (n int) {
	p.shared.mu.Lock()
	defer p.shared.mu.Unlock()
	for _, calls := range p.shared.waiting {
		n += len(calls)
	}
	return n
}
