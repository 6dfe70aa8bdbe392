package braidtest

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

var errNoReturn = errors.New("the handler panicked or exited; the job's Errors say where")

// Result is what one attempt did to its job.
type Result struct {
	impl.JobInfo
	// Err is what the handler returned.
	Err error
}

// Run enqueues a job and runs its first attempt in a real worker, so that the time limit, the retry
// policy, panics, CompleteTx and callbacks act as in production. A failing handler does not fail
// the test: check the result.
//
// The job runs at once, in a queue of its own, so no other job is claimed. The handler sees the kind's queue.
func Run[A any](t testing.TB, client *impl.Client, kind impl.Kind[A], job impl.NewJob,
	handle func(context.Context, *impl.Job[A]) error, middleware ...impl.Middleware,
) Result {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("braidtest: run a %q job: %v", kind.Name, err)
		}
	}
	if job.Kind != kind.Name {
		t.Fatalf("braidtest: the job's kind is %q, not %q", job.Kind, kind.Name)
	}
	queue := kind.Queue
	kind.Queue = "braidtest-" + rand.Text()
	job.Queue, job.Delay, job.RunAt = kind.Queue, 0, time.Time{}
	enqueued, err := client.Enqueue(t.Context(), job)
	must(err)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := Result{Err: errNoReturn}
	once := func(next impl.HandlerFunc) impl.HandlerFunc {
		return func(ctx context.Context, job *impl.RawJob) error {
			stop()
			job.Queue = queue
			result.Err = next(ctx, job)
			return result.Err
		}
	}
	config := impl.WorkConfig{Concurrency: 1, StopTimeout: 24 * time.Hour, Middleware: append([]impl.Middleware{once}, middleware...)}
	must(client.Work(ctx, config, kind.Handle(handle)))

	result.JobInfo, err = client.Job(t.Context(), enqueued[0].ID)
	must(err)
	result.Queue = queue
	if result.State == impl.StateReady { // the attempt scheduled it with no delay, and upkeep was quick
		result.State, result.Shard, result.LaneSeq = impl.StateScheduled, -1, 0
	}
	return result
}
