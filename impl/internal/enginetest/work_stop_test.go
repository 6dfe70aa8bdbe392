package enginetest

import (
	"bytes"
	"context"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// stoppableWork starts a worker whose stop can be asked for, and awaited later.
func (f *fixture) stoppableWork(config impl.WorkConfig, handlers ...impl.Handler) (ask func(), wait func() error) {
	ctx, cancel := context.WithCancel(f.ctx)
	return cancel, f.spawn(func() error { return f.Work(ctx, config, handlers...) })
}

func TestStopLetsRunningJobsFinishAndClaimsNoMore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	jobs := f.enqueue(numberedRange(1, 2, "")...)
	started, release := make(chan *numberJob, 2), make(chan struct{})
	config := impl.WorkConfig{Concurrency: 1, Lease: 200 * time.Millisecond, StopTimeout: time.Hour}
	ask, wait := f.stoppableWork(config, numberKind.Handle(holdJobs(started, release)))
	receive(f, "a job", started)
	ask()

	f.passTime(100 * time.Millisecond)
	f.eventually("the lease is renewed during the stop", func() bool {
		return queryOne[bool](f, `SELECT EXISTS (SELECT FROM braid.leases WHERE expires_at = braid.now() + '200 ms')`)
	})
	close(release)
	f.must(wait())
	f.wantState(jobs[0].ID, impl.StateCompleted)
	f.wantState(jobs[1].ID, impl.StateReady)
	wantEqual(f, "workers present", queryOne[int](f, `SELECT count(*) FROM braid.workers`), 0)
}

func TestStopTimeoutHandsJobsBackWithoutUsingAnAttempt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	kind := numberKind
	kind.MaxAttempts = 1
	id := f.enqueue(kind.New(1))[0].ID
	started := make(chan *numberJob, 1)
	stop := f.work(impl.WorkConfig{StopTimeout: time.Millisecond}, kind.Handle(holdJobs(started, nil)))
	receive(f, "a job", started)
	f.must(stop())

	f.drain(eager, kind.Handle(succeed))
	done := f.job(id)
	wantEqual(f, "state, attempt and errors", fmt.Sprint(done.State, " ", done.Attempt, done.Errors), "completed 1 []")
}

func TestStopGivesUpOnAHandlerThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	id := f.enqueue(numbered(1, ""))[0].ID
	started, release := make(chan *numberJob, 1), make(chan struct{})
	defer close(release)
	stop := f.work(impl.WorkConfig{StopTimeout: time.Millisecond}, numberKind.Handle(func(_ context.Context, job *numberJob) error {
		return holdJobs(started, release)(context.Background(), job)
	}))
	receive(f, "a job", started)
	if err := stop(); err == nil || !strings.Contains(err.Error(), "1 jobs unfinished") {
		t.Fatalf("got %v", err)
	}
	f.passTime(30 * time.Second)
	wantEqual(f, "rescued", f.maintain().Rescued, []int64{id})
}

func TestStopWhileACallIsBlocked(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		during, table string
		runs          int32
	}{{"start-up", "workers", 0}, {"a claim", "receipts", 5}, {"a report", "outcomes", 5}} {
		t.Run(c.during, func(t *testing.T) {
			f := newFixture(t)
			f.enqueue(numberedRange(1, 5, "")...)
			blocker := f.begin(pgx.ReadCommitted)
			f.execIn(blocker, `LOCK TABLE braid.`+c.table+` IN SHARE MODE`)
			var runs atomic.Int32
			ask, wait := f.stoppableWork(impl.WorkConfig{Concurrency: 5}, numberKind.Handle(func(context.Context, *numberJob) error {
				runs.Add(1)
				return nil
			}))
			f.eventually("the call is blocked", func() bool {
				return queryOne[bool](f, `SELECT EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database
					WHERE d.datname = current_database() AND NOT l.granted AND l.mode = 'RowExclusiveLock')`)
			})
			ask()
			if c.runs == 0 {
				f.must(wait())
			}
			f.must(blocker.Rollback(f.ctx))
			f.must(wait())
			wantEqual(f, "runs", runs.Load(), c.runs)
			wantEqual(f, "completed", queryOne[int32](f, `SELECT count(*) FROM braid.jobs WHERE state = 'completed'`), c.runs)
		})
	}
}

func TestStopAtAnyMomentLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	runs := make([]atomic.Int32, 2000)
	f.enqueue(numberedRange(0, len(runs)-1, "")...)
	handler := numberKind.Handle(func(_ context.Context, job *numberJob) error {
		runs[job.Args].Add(1)
		return nil
	})
	worker := f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["application_name"] = "stopping" })
	config := impl.WorkConfig{Concurrency: 7, Periodic: []impl.Periodic{{Schedule: "@yearly", Job: impl.NewJob{Queue: "p", Kind: "p"}}}}
	for after := time.Duration(0); after < 400*time.Millisecond; after += after/3 + 500*time.Microsecond {
		pprof.Do(f.ctx, pprof.Labels("worker", "stopping"), func(ctx context.Context) { // its goroutines inherit the label
			ctx, cancel := context.WithTimeout(ctx, after)
			defer cancel()
			f.must(worker.Work(ctx, config, handler))
		})
		wantEqual(f, fmt.Sprint("running after a stop at ", after), queryOne[int](f, `SELECT count(*) FROM braid.jobs WHERE state = 'running'`), 0)
	}
	f.eventually("the workers' goroutines and connections are gone", func() bool {
		var profile bytes.Buffer
		f.must(pprof.Lookup("goroutine").WriteTo(&profile, 1))
		return !strings.Contains(profile.String(), `"worker":"stopping"`) && queryOne[int](f,
			`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'stopping'`) == 0
	})
	f.drain(eager, handler)
	for n := range runs {
		wantEqual(f, fmt.Sprint("runs of job ", n), runs[n].Load(), 1)
	}
}

// Cancelling it would send a cancel request, on which some versions of PgBouncer exit.
func TestStopLetsUpkeepFinishItsCall(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	due := f.enqueue(inQueue("unserved", delayedBy(time.Second, numbered(1, ""))))[0].ID
	f.passTime(time.Second)
	resume := f.breakpoint("AFTER DELETE ON braid.deferred_jobs FOR EACH ROW")
	ask, wait := f.stoppableWork(eager, numberKind.Handle(succeed))
	f.awaitBlocked(1)
	ask()
	time.Sleep(200 * time.Millisecond) // for a cancel request to arrive
	resume()
	f.must(wait())
	f.wantState(due, impl.StateReady)
}
