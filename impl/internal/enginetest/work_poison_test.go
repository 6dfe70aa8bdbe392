package enginetest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

const (
	poisonVariable = "BRAID_TEST_POISONED_DATABASE"
	poisonNumber   = 4
	poisonExit     = 42
)

// poisonedWorker is the child process. Innocent jobs take long enough to die with the poison.
func poisonedWorker(t *testing.T, url string) {
	pool, err := pgxpool.New(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	f := (&fixture{t: t, ctx: t.Context(), pool: pool}).another()
	f.must(f.Work(f.ctx, impl.WorkConfig{UntilEmpty: true}, numberKind.Handle(func(_ context.Context, job *numberJob) error {
		if job.Args == poisonNumber {
			time.Sleep(10 * time.Millisecond)
			os.Exit(poisonExit)
		}
		time.Sleep(100 * time.Millisecond)
		return nil
	})))
}

func TestJobThatKillsItsProcessDiesAlone(t *testing.T) {
	if url := os.Getenv(poisonVariable); url != "" {
		poisonedWorker(t, url)
		return
	}
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.must(f.SetKeepFinished(f.ctx, 1000*time.Hour))
	const maxAttempts = 3
	batch := numberedRange(1, 6, "")
	for i := range batch {
		batch[i].MaxAttempts = maxAttempts
	}
	jobs := f.enqueue(batch...)

	deaths := 0
	f.eventually("every job has ended", func() bool {
		child := exec.CommandContext(f.ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), poisonVariable+"="+f.pool.Config().ConnString(), "GORACE=atexit_sleep_ms=0")
		output, err := child.CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == poisonExit {
			deaths++
		} else if err != nil {
			t.Fatalf("the worker: %v\n%s", err, output)
		}
		f.passTime(2 * time.Minute)
		f.maintain()
		return queryOne[bool](f, `SELECT bool_and(state IN ('completed', 'dead')) FROM braid.jobs`)
	})

	wantEqual(f, "processes killed", deaths, maxAttempts)
	for i, enqueued := range jobs {
		if i+1 != poisonNumber {
			f.wantState(enqueued.ID, impl.StateCompleted)
		}
	}
	poison := f.job(jobs[poisonNumber-1].ID)
	wantEqual(f, "state", poison.State, impl.StateDead)
	wantEqual(f, "rescues", strings.Count(strings.Join(errorTexts(poison), "\n"), "its heartbeat stopped"), maxAttempts)
}

func TestRedrivenJobsAreSuspectedNoMore(t *testing.T) {
	f := stillFixture(t)
	kind := numberKind
	kind.MaxAttempts = 1
	ids := idsOf(f.enqueue(kind.New(1), kind.New(2)))
	f.wantClaim(1, 2)
	f.expireLeases()
	_, err := f.Redrive(f.ctx, ids...)
	f.must(err)
	started, release := make(chan *numberJob, 2), make(chan struct{})
	defer close(release)
	f.work(eager, kind.Handle(holdJobs(started, release)))
	receive(f, "one job", started)
	receive(f, "the other", started)
}
