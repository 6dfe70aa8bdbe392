package enginetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

// A kind allows two attempts, and producers enqueue it with and without a number of their own.
func TestAttemptsThatAProducerLeavesOutAreTheKinds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	kind := numberKind
	kind.MaxAttempts, kind.Retry = 2, func(int, error) time.Duration { return 0 }
	want := map[int64]int{
		queryOne[int64](f, `SELECT braid.enqueue('q', 'k', '1')`):                                     2,
		queryOne[int64](f, `SELECT braid.enqueue('q', 'k', '1', run_at => now() + '50 ms')`):          2,
		queryOne[int64](f, `SELECT braid.enqueue('q', 'k', '1', max_attempts => 25)`):                 25,
		queryOne[int64](f, `SELECT braid.enqueue('q', 'k', '1', max_attempts => 1, timeout => '1h')`): 1,
		f.enqueue(numbered(1, ""))[0].ID:                                                              2,
	}
	// A worker that does not know the kind decides nothing.
	f.must(f.Fail(f.ctx, f.claim(1)[0].Lease, impl.Snooze(0)))

	f.work(eager, kind.Handle(func(_ context.Context, job *numberJob) error {
		if job.MaxAttempts != want[job.ID] {
			t.Errorf("the handler saw %d attempts, want %d", job.MaxAttempts, want[job.ID])
		}
		return errors.New("no luck")
	}))
	for id, attempts := range want {
		job := f.awaitState(id, impl.StateDead)
		wantEqual(f, "attempts", fmt.Sprint(job.Attempt, " of ", job.MaxAttempts), fmt.Sprint(attempts, " of ", attempts))
	}
}

// SQL enqueues a kind that has one attempt and a time limit, without saying so, and the handler hangs.
func TestARescueGoesByTheKindsLimits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	kind := numberKind
	kind.MaxAttempts, kind.Timeout = 1, 100*time.Millisecond
	id := queryOne[int64](f, `SELECT braid.enqueue('q', 'k', '1')`)
	release := make(chan struct{})
	defer close(release)
	f.work(impl.WorkConfig{Lease: 400 * time.Millisecond}, kind.Handle(func(context.Context, *numberJob) error {
		<-release
		return nil
	}))
	if errs := errorTexts(f.awaitState(id, impl.StateDead)); len(errs) != 1 || !strings.HasPrefix(errs[0], "rescued") {
		t.Errorf("it died of %q", errs)
	}
}

// SQL enqueues a kind that has one attempt, without saying so, and its callback never comes.
func TestAWaitingJobKeepsTheKindsLimits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	kind := numberKind
	kind.MaxAttempts = 1
	id := queryOne[int64](f, `SELECT braid.enqueue('q', 'k', '1')`)
	f.work(eager, kind.Handle(func(ctx context.Context, job *numberJob) error {
		_, err := f.Callback(ctx, job.Lease)
		return errors.Join(err, impl.Wait(time.Millisecond))
	}))
	wantEqual(f, "attempts", f.awaitState(id, impl.StateDead).Attempt, 1)
}

func TestAKindHasItsOwnLimitsInEachQueue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var handlers []impl.Handler
	want := map[int64]int{}
	for i, queue := range []string{"q", "r"} {
		kind := impl.Kind[int]{Name: "k", Queue: queue, MaxAttempts: i + 1, Retry: func(int, error) time.Duration { return 0 }}
		handlers = append(handlers, kind.Handle(func(context.Context, *numberJob) error { return errors.New("no luck") }))
		want[queryOne[int64](f, `SELECT braid.enqueue($1, 'k', '1')`, queue)] = kind.MaxAttempts
	}
	f.work(eager, handlers...)
	for id, attempts := range want {
		wantEqual(f, "attempts", f.awaitState(id, impl.StateDead).Attempt, attempts)
	}
}
