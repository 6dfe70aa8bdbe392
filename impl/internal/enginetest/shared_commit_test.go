package enginetest

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"testing"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/impl/internal/producer"
)

func (f *fixture) waitingCalls() int {
	return (*producer.Producer)(reflect.ValueOf(f.Client).Elem().FieldByName("producer").UnsafePointer()).WaitingCalls()
}

// holdCommits stops two enqueues in flight, so that the calls which follow wait to share a commit.
// release lets the one of job 1 go on, which the waiting calls then follow.
func (f *fixture) holdCommits(priority int) (release func()) {
	f.t.Helper()
	resumeOther := f.breakpoint("AFTER INSERT ON braid.packs FOR EACH ROW WHEN (NEW.queue = 'other')")
	resume := f.breakpoint("AFTER INSERT ON braid.packs FOR EACH ROW WHEN (NEW.queue = 'q')")
	other := f.spawnEnqueue(context.WithoutCancel(f.ctx), inQueue("other", numbered(0, "")))
	first := f.spawnEnqueue(f.ctx, atPriority(priority, numbered(1, "")))
	f.t.Cleanup(func() {
		resumeOther()
		f.must(other())
	})
	f.awaitBlocked(2)
	return func() {
		resume()
		f.must(first())
	}
}

// joinCommit starts an enqueue, and returns once it waits for the next shared commit.
func (f *fixture) joinCommit(ctx context.Context, jobs ...impl.NewJob) func() error {
	f.t.Helper()
	before := f.waitingCalls()
	wait := f.spawnEnqueue(ctx, jobs...)
	f.eventually("the call waits", func() bool { return f.waitingCalls() > before })
	return wait
}

func TestLaneFIFOOfCallsThatShareACommit(t *testing.T) {
	f := stillFixture(t)
	release := f.holdCommits(2)
	results := make([][]impl.Enqueued, 5)
	var waits []func() error
	for i := range results {
		waits = append(waits, f.spawn(func() (err error) {
			results[i], err = f.Enqueue(f.ctx, numberedRange(2+2*i, 3+2*i, "")...)
			return err
		}))
		f.eventually("the call waits", func() bool { return f.waitingCalls() > i })
	}
	release()
	for _, wait := range waits {
		f.must(wait())
	}
	wantEqual(f, "commits", queryOne[int](f, `SELECT count(DISTINCT xmin::text) FROM braid.packs`), 2)
	for i, job := range f.wantClaim(counting(1, 11)...)[1:] {
		wantEqual(f, "the id that its caller got", results[i/2][i%2].ID, job.ID)
	}
}

func TestLaneFIFOOfCallersWhoLoopAndLeaveUnderSlowCommits(t *testing.T) {
	f := stillFixture(t)
	f.exec(`CREATE FUNCTION public.dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.003); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER INSERT ON braid.packs EXECUTE FUNCTION public.dawdle()`)
	calls := map[string]int{"a": 5, "b": 10, "c": 20, "d": 50, "e": 50}
	var waits []func() error
	for key, count := range calls {
		waits = append(waits, f.spawn(func() (err error) {
			for n := 0; n < count && err == nil; n++ {
				_, err = f.Enqueue(f.ctx, numbered(n, key))
			}
			return err
		}))
	}
	for _, wait := range waits {
		f.must(wait())
	}
	jobs, err := f.Claim(f.ctx, numbered(0, "").Queue, impl.ClaimOptions{Max: 1000})
	f.must(err)
	next := map[string]int{}
	for _, job := range jobs {
		wantEqual(f, "next job of "+job.Key, numbersOf([]*impl.RawJob{job})[0], next[job.Key])
		next[job.Key]++
	}
	if !maps.Equal(next, calls) {
		t.Errorf("claimed %v of %v", next, calls)
	}
}

func TestNoLossBesideABadJobInASharedCommit(t *testing.T) {
	f := stillFixture(t)
	f.setStrict(true)
	release := f.holdCommits(1)
	before := f.joinCommit(f.ctx, atPriority(1, numbered(2, "")))
	bad := f.joinCommit(f.ctx, atPriority(1, numbered(8, "")), atPriority(1, numbered(9, "keyed")))
	after := f.joinCommit(f.ctx, atPriority(1, numbered(3, "")))
	release()

	f.must(before())
	f.wantErr(bad(), impl.ErrInvalid)
	f.must(after())
	f.wantClaim(1, 2, 3)
}

func TestNoLossBesideACallThatGivesUpBeforeItIsSent(t *testing.T) {
	f := stillFixture(t)
	release := f.holdCommits(2)
	ctx, cancel := context.WithCancel(f.ctx)
	gone := f.joinCommit(ctx, numbered(9, ""))
	stays := f.joinCommit(f.ctx, numbered(2, ""))
	cancel()
	if err := gone(); !errors.Is(err, context.Canceled) || errors.Is(err, impl.ErrOutcomeUnknown) {
		t.Fatalf("got %v, want a plain cancellation", err)
	}
	release()
	f.must(stays())
	f.wantClaim(1, 2)
}

func TestNoLossBesideACallThatGivesUpAfterItIsSent(t *testing.T) {
	f := stillFixture(t)
	resume := f.breakpoint("AFTER INSERT ON braid.packs FOR EACH ROW WHEN (NEW.size > 1)")
	release := f.holdCommits(2)
	ctx, cancel := context.WithCancel(f.ctx)
	reused := numbered(2, "")
	gone := f.joinCommit(ctx, reused)
	stays := f.joinCommit(f.ctx, numbered(3, ""))
	reused.Args[0] = '9' // stands for a caller who reuses its buffer the moment that it gives up
	release()
	f.awaitBlocked(2)

	cancel()
	f.wantErr(gone(), impl.ErrOutcomeUnknown)
	resume()
	f.must(stays())
	f.wantClaim(1, 2, 3)
}
