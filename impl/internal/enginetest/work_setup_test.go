package enginetest

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/braid/braid/impl"
)

// numberKind is the kind of the numbered jobs.
var numberKind = impl.Kind[int]{Name: "k", Queue: "q"}

type numberJob = impl.Job[int]

// eager is a worker that does not idle for long.
var eager = impl.WorkConfig{PollInterval: 20 * time.Millisecond}

func succeed(context.Context, *numberJob) error { return nil }

// drain works until no job is ready or running.
func (f *fixture) drain(config impl.WorkConfig, handlers ...impl.Handler) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.ctx, patience)
	defer cancel()
	config.UntilEmpty = true
	f.must(f.Work(ctx, config, handlers...))
	f.must(ctx.Err())
}

func (f *fixture) awaitState(id int64, state impl.State) impl.JobInfo {
	f.t.Helper()
	var job impl.JobInfo
	f.eventually("job "+strconv.FormatInt(id, 10)+" is "+string(state), func() bool {
		job = f.job(id)
		return job.State == state
	})
	return job
}

func (f *fixture) awaitCount(queue string, state impl.State, n int64) {
	f.t.Helper()
	f.eventually(strconv.FormatInt(n, 10)+" jobs are "+string(state), func() bool {
		counts, err := f.Counts(f.ctx, queue)
		f.must(err)
		return counts[state] == n
	})
}

// awaitListeners waits until n workers of this database will hear a notification.
func (f *fixture) awaitListeners(n int) {
	f.t.Helper()
	f.eventually("the workers listen", func() bool {
		return queryOne[int](f, `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND state = 'idle' AND query LIKE 'LISTEN%'`) >= n
	})
}

// dueIn is how long a job has left to wait, on the database's clock.
func (f *fixture) dueIn(id int64) time.Duration {
	f.t.Helper()
	return f.job(id).RunAt.Sub(queryOne[time.Time](f, `SELECT braid.now()`))
}

func errorTexts(job impl.JobInfo) (texts []string) {
	for _, e := range job.Errors {
		texts = append(texts, e.Error)
	}
	return texts
}

// journal collects what handlers saw.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// logJournal collects log lines, without their times.
type logJournal struct{ journal[string] }

func (l *logJournal) Write(line []byte) (int, error) {
	l.add(string(line))
	return len(line), nil
}

func (l *logJournal) option() impl.Option {
	return impl.WithLogger(slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	})))
}

// holdJobs is a handler that announces each job, and keeps it until release is closed or its context ends.
func holdJobs(started chan<- *numberJob, release <-chan struct{}) func(context.Context, *numberJob) error {
	return func(ctx context.Context, job *numberJob) error {
		started <- job
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
