package enginetest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

func TestPauseStopsClaimsButNotRunningJobs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	started, release := make(chan *numberJob, 2), make(chan struct{})
	other := impl.Kind[int]{Name: "other", Queue: "other"}
	f.another().work(eager, numberKind.Handle(holdJobs(started, release)), other.Handle(succeed))
	f.enqueue(numbered(1, ""))
	running := receive(f, "a job", started)

	f.must(f.Pause(f.ctx, "q"))
	close(release)
	f.awaitState(running.ID, impl.StateCompleted)
	held := f.enqueue(numbered(2, ""))[0].ID
	f.awaitState(f.enqueue(other.New(3))[0].ID, impl.StateCompleted)
	f.wantClaim()
	f.wantState(held, impl.StateReady)

	f.must(f.Resume(f.ctx, "q"))
	f.awaitState(held, impl.StateCompleted)
}

func TestCancelEndsTheContextInAnotherWorker(t *testing.T) {
	t.Parallel()
	for name, lease := range map[string]time.Duration{"by notification": 24 * time.Hour, "by heartbeat": 200 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.stopClock()
			if name == "by heartbeat" { // the worker and the cancel get a channel each
				f.exec(`CREATE OR REPLACE FUNCTION braid.channel() RETURNS text LANGUAGE sql STABLE RETURN 'c' || pg_backend_pid()`)
			}
			f.setQueue(func(s *impl.QueueSettings) { s.Strict = true })
			config := eager
			config.Lease = lease
			started, release, causes := make(chan *numberJob, 3), make(chan struct{}), make(chan error, 3)
			f.reconnect(nil).work(config, numberKind.Handle(func(ctx context.Context, job *numberJob) error {
				_ = holdJobs(started, release)(ctx, job) // a nil result must not undo the cancel
				causes <- context.Cause(ctx)
				return nil
			}))
			f.awaitListeners(1)
			jobs := f.enqueue(numbered(1, "a"), numbered(2, "b"), numbered(3, "a"))
			receive(f, "a job", started)
			receive(f, "a job", started)

			f.must(f.Cancel(f.ctx, jobs[0].ID))
			f.wantErr(receive(f, "the context to end", causes), impl.ErrLeaseLost)
			wantEqual(f, "the key's next job", receive(f, "a job", started).Args, 3)
			close(release)
			f.must(receive(f, "a job", causes))
			f.must(receive(f, "a job", causes))
			f.awaitCount("q", impl.StateCompleted, 2)
			f.wantState(jobs[0].ID, impl.StateCancelled)
		})
	}
}

func TestRateLimitHoldsAcrossWorkers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.setQueue(func(s *impl.QueueSettings) { s.Width, s.RateLimit, s.RateBurst = 4, 10, 5 })
	for n := range 8 {
		f.enqueue(numberedRange(5*n, 5*n+4, "")...)
	}
	var runs atomic.Int64
	for range 3 {
		f.reconnect(nil).work(eager, numberKind.Handle(func(context.Context, *numberJob) error {
			runs.Add(1)
			return nil
		}))
	}
	allowed := int64(0)
	for _, step := range []struct {
		pass time.Duration
		more int64
	}{{0, 5}, {250 * time.Millisecond, 2}, {250 * time.Millisecond, 3}, {10 * time.Second, 5}} {
		f.passTime(step.pass)
		allowed += step.more
		f.eventually("the jobs that are allowed have run", func() bool { return runs.Load() >= allowed })
		f.wantClaim()
		f.awaitCount("q", impl.StateReady, 40-allowed)
	}
	f.setQueue(func(s *impl.QueueSettings) { s.RateLimit = 0 })
	f.awaitCount("q", impl.StateCompleted, 40)
}
