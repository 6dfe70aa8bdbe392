package enginetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/braid/braid/impl"
)

func TestWorkersRunEachJobOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.must(f.SetShards(f.ctx, "q", 4))
	runs := make([]atomic.Int32, 3000)
	for batch := range slices.Chunk(numberedRange(0, len(runs)-1, ""), 250) {
		f.enqueue(batch...)
	}
	handler := numberKind.Handle(func(_ context.Context, job *numberJob) error {
		runs[job.Args].Add(1)
		return nil
	})
	stop := f.another().work(impl.WorkConfig{Concurrency: 37}, handler)
	f.drain(impl.WorkConfig{}, handler)
	f.must(stop())
	for n := range runs {
		wantEqual(f, fmt.Sprint("runs of job ", n), runs[n].Load(), 1)
	}
}

func TestWorkRefusesABadConfig(t *testing.T) {
	t.Parallel()
	f := emptyFixture(t)
	handler, tick := numberKind.Handle(succeed), impl.Periodic{Schedule: "@daily", Job: numbered(1, "")}
	for _, c := range []struct {
		cause    string
		config   impl.WorkConfig
		handlers []impl.Handler
	}{
		{"no handler", impl.WorkConfig{}, nil},
		{"no function", impl.WorkConfig{}, []impl.Handler{numberKind.Handle(nil)}},
		{"two handlers", impl.WorkConfig{}, []impl.Handler{handler, handler}},
		{"kind name is empty", impl.WorkConfig{}, []impl.Handler{impl.Kind[int]{Queue: "q"}.Handle(succeed)}},
		{"queue name is empty", impl.WorkConfig{}, []impl.Handler{impl.Kind[int]{Name: "k"}.Handle(succeed)}},
		{"concurrency", impl.WorkConfig{Concurrency: -1}, []impl.Handler{handler}},
		{"concurrency", impl.WorkConfig{Queues: map[string]int{"q": 1_000_001}}, []impl.Handler{handler}},
		{"lease", impl.WorkConfig{Lease: time.Millisecond}, []impl.Handler{handler}},
		{"poll interval", impl.WorkConfig{PollInterval: -1}, []impl.Handler{handler}},
		{"stop timeout", impl.WorkConfig{StopTimeout: -1}, []impl.Handler{handler}},
		{"middleware", impl.WorkConfig{Middleware: []impl.Middleware{nil}}, []impl.Handler{handler}},
		{"queue name is empty", impl.WorkConfig{Periodic: []impl.Periodic{{Name: "p", Schedule: "@daily"}}}, nil},
		{"two periodic jobs", impl.WorkConfig{Periodic: []impl.Periodic{tick, tick}}, nil},
	} {
		if err := f.Work(f.ctx, c.config, c.handlers...); !errors.Is(err, impl.ErrInvalid) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want ErrInvalid about %q", err, c.cause)
		}
	}
	f.wantErr(f.Work(f.ctx, eager, handler), impl.ErrSchemaVersion)
}

func TestEachQueueHasItsOwnConcurrency(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	limits := map[string]int{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "q": 6}
	for queue := range limits {
		f.enqueue(slices.Repeat([]impl.NewJob{{Queue: queue, Kind: "k", Args: []byte("1")}}, 10)...)
	}
	config := eager
	config.Concurrency, config.Queues = 6, map[string]int{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}
	started, release := make(chan *numberJob, 60), make(chan struct{})
	f.work(config, numberKind.Handle(holdJobs(started, release)))

	running := map[string]int{}
	for range 21 {
		running[receive(f, "a job", started).Queue]++
	}
	wantEqual(f, "running", running, limits)
	for queue, limit := range limits {
		f.awaitCount(queue, impl.StateReady, int64(10-limit))
	}
	close(release)
	for queue := range limits {
		f.awaitCount(queue, impl.StateCompleted, 10)
	}
}

func TestMiddlewareMetadataAndTheLog(t *testing.T) {
	t.Parallel()
	var (
		log   logJournal
		calls journal[string]
	)
	f := newFixture(t, log.option())
	named := func(name string) impl.Middleware {
		return func(next impl.HandlerFunc) impl.HandlerFunc {
			return func(ctx context.Context, job *impl.RawJob) error {
				calls.add(name + " sees " + job.Metadata["tenant"])
				return fmt.Errorf("%s: %w", name, next(ctx, job))
			}
		}
	}
	job := impl.NewJob{Queue: "q", Kind: "any", Args: []byte(`"a secret"`), Metadata: map[string]string{"tenant": "é7"}}
	id := f.enqueue(job)[0].ID
	f.drain(impl.WorkConfig{Middleware: []impl.Middleware{named("outer"), named("inner")}},
		impl.HandleQueue("q", func(_ context.Context, job *impl.RawJob) error {
			calls.add("handler sees " + job.Metadata["tenant"])
			return impl.Permanent(errors.New("no"))
		}))

	wantEqual(f, "calls", calls.all(), []string{"outer sees é7", "inner sees é7", "handler sees é7"})
	wantEqual(f, "metadata of the dead job", f.awaitState(id, impl.StateDead).Metadata, job.Metadata)
	wantEqual(f, "log", log.all(), []string{
		fmt.Sprintf(`level=WARN msg="braid: the attempt failed" queue=q kind=any job=%d attempt=1 error="outer: inner: no" unlogged=0`+"\n", id),
	})
}

func TestUnknownKindWaitsForAWorkerThatKnowsIt(t *testing.T) {
	t.Parallel()
	var log logJournal
	f := newFixture(t, log.option())
	f.stopClock()
	newer := impl.Kind[int]{Name: "newer", Queue: "q", MaxAttempts: 1}
	jobs := f.enqueue(newer.New(1), newer.New(2), numbered(3, ""))

	stop := f.work(eager, numberKind.Handle(succeed))
	for round := range 3 {
		f.eventually("the jobs are handed back", func() bool {
			return queryOne[int](f, `SELECT count(*) FROM braid.done_entries WHERE outcome = 'snoozed'`) == 2*(round+1)
		})
		wantEqual(f, "delay", f.dueIn(jobs[0].ID), 5*time.Second)
		if round < 2 {
			f.passTime(5 * time.Second)
			f.maintain()
		}
	}
	f.must(stop())
	f.wantState(jobs[2].ID, impl.StateCompleted)
	if lines := log.all(); len(lines) == 0 || len(lines) >= 6 || !strings.Contains(lines[0], "kind=newer") {
		t.Errorf("want a warning, but not one for each of six claims; got %q", lines)
	}

	f.passTime(5 * time.Second)
	f.drain(eager, newer.Handle(succeed))
	done := f.job(jobs[0].ID)
	wantEqual(f, "state, attempt and errors", fmt.Sprint(done.State, " ", done.Attempt, done.Errors), "completed 1 []")
}

func TestHandlersThatHoldThePoolStopNeitherHeartbeatsNorCompletions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	small := f.reconnect(func(c *pgxpool.Config) { c.MaxConns = 2 })
	config := eager
	config.Lease = 200 * time.Millisecond
	started, release := make(chan *numberJob, 2), make(chan struct{})
	defer close(release)
	small.work(config, numberKind.Handle(func(ctx context.Context, job *numberJob) error {
		if job.Args == 3 {
			return nil
		}
		return small.pool.AcquireFunc(ctx, func(*pgxpool.Conn) error { return holdJobs(started, release)(ctx, job) })
	}))
	f.enqueue(numberedRange(1, 2, "")...)
	holder := receive(f, "a job", started)
	receive(f, "a job", started)

	for range 4 { // three lease lengths
		f.passTime(150 * time.Millisecond)
		f.eventually("both leases are renewed", func() bool {
			return queryOne[int](f, `SELECT count(*) FROM braid.leases WHERE expires_at = braid.now() + '200 ms'`) == 2
		})
	}
	f.awaitState(f.enqueue(numbered(3, ""))[0].ID, impl.StateCompleted)
	wantEqual(f, "errors", f.awaitState(holder.ID, impl.StateRunning).Errors, nil)
}

func TestWorkersClockDecidesNothing(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
		f := newFixture(t)
		f.stopClock()
		f.passTime(skew)
		config := eager
		config.Lease = 200 * time.Millisecond
		config.Periodic = []impl.Periodic{{Schedule: "@every 5m", Job: impl.NewJob{Queue: "ticks", Kind: "tick"}}}
		kind := numberKind
		kind.Timeout = 5 * time.Minute
		started, release := make(chan *numberJob, 2), make(chan struct{})
		f.work(config, kind.Handle(holdJobs(started, release)))

		delayed := kind.New(2)
		delayed.Delay = 100 * time.Millisecond
		jobs := f.enqueue(kind.New(1), delayed)
		wantEqual(f, "first job", receive(f, "a job", started).Args, 1)
		f.eventually("a heartbeat is sent", func() bool { return queryOne[int](f, `SELECT count(*) FROM braid.leases`) == 1 })
		f.wantState(jobs[1].ID, impl.StateScheduled)
		wantEqual(f, "ticks", len(f.claimFrom("ticks", 10)), 0)

		f.passTime(delayed.Delay)
		wantEqual(f, "second job", receive(f, "a job", started).Args, 2)
		close(release)
		for _, job := range jobs {
			wantEqual(f, "errors", f.awaitState(job.ID, impl.StateCompleted).Errors, nil)
		}
	}
}

func TestEachProducerNotifies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	db := stdlib.OpenDBFromPool(f.pool)
	defer db.Close()
	listener, err := f.pool.Acquire(f.ctx)
	f.must(err)
	defer listener.Release()
	_, err = listener.Exec(f.ctx, "LISTEN "+queryOne[string](f, `SELECT braid.channel()`))
	f.must(err)

	for name, produce := range map[string]func(impl.NewJob){
		"Enqueue": func(job impl.NewJob) { f.enqueue(job) },
		"EnqueueTx": func(job impl.NewJob) {
			f.must(pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { f.enqueueTx(tx, job); return nil }))
		},
		"EnqueueTx of many": func(job impl.NewJob) {
			f.must(pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { f.enqueueTx(tx, job, job); return nil }))
		},
		"EnqueueSQLTx": func(job impl.NewJob) {
			tx, err := db.BeginTx(f.ctx, nil)
			f.must(err)
			_, err = f.EnqueueSQLTx(f.ctx, tx, job)
			f.must(errors.Join(err, tx.Commit()))
		},
		"SQL": func(job impl.NewJob) { f.exec(`SELECT braid.enqueue($1, 'k')`, job.Queue) },
		"promotion": func(job impl.NewJob) {
			job.Delay = time.Hour
			f.must(f.Retry(f.ctx, f.enqueue(job)[0].ID))
		},
	} {
		produce(impl.NewJob{Queue: name, Kind: "k"})
		ctx, cancel := context.WithTimeout(f.ctx, patience)
		heard, err := listener.Conn().WaitForNotification(ctx)
		cancel()
		if err != nil {
			t.Fatalf("no notification came from %s: %v", name, err)
		}
		wantEqual(f, "notification", heard.Payload, "q"+name)
	}
}

// A rate limit with no token left tells a worker to sleep for days, which rules out a poll.
func TestNotificationEndsAWorkersPause(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.work(impl.WorkConfig{PollInterval: time.Hour}, numberKind.Handle(succeed))
	f.awaitListeners(1)
	f.setQueue(func(s *impl.QueueSettings) { s.RateLimit = 1e-6 })
	f.awaitState(f.enqueue(numbered(1, ""))[0].ID, impl.StateCompleted)
	f.exec(`UPDATE braid.rate_buckets SET tokens = 1`)
	f.awaitState(f.enqueue(numbered(2, ""))[0].ID, impl.StateCompleted)

	// And the listener comes back after losing its connection.
	f.exec(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'`)
	f.awaitListeners(1)
	f.exec(`UPDATE braid.rate_buckets SET tokens = 1`)
	f.awaitState(f.enqueue(numbered(3, ""))[0].ID, impl.StateCompleted)
}

func TestHandlerCompletesInItsOwnTransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`CREATE TABLE effects (n int, attempt int)`)
	db := stdlib.OpenDBFromPool(f.pool)
	defer db.Close()
	f.setQueue(func(s *impl.QueueSettings) { s.Strict = true })

	tx, err := db.BeginTx(f.ctx, nil)
	f.must(err)
	_, err = f.EnqueueSQLTx(f.ctx, tx, numbered(9, "key"))
	f.must(errors.Join(err, tx.Rollback()))
	tx, err = db.BeginTx(f.ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
	f.must(err)
	jobs, err := f.EnqueueSQLTx(f.ctx, tx, numberedRange(1, 2, "key")...)
	f.must(errors.Join(err, tx.Commit()))

	f.work(eager, numberKind.Handle(func(ctx context.Context, job *numberJob) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1, $2)`, job.Args, job.Attempt)
		if err = errors.Join(err, f.CompleteSQLTx(ctx, tx, job.Lease)); job.Args == 1 && job.Attempt == 1 {
			return errors.Join(err, tx.Rollback()) // and claims success
		}
		return errors.Join(err, tx.Commit())
	}))
	f.awaitState(jobs[1].ID, impl.StateCompleted)
	wantEqual(f, "effects", queryAll[string](f, `SELECT n || '@' || attempt FROM effects`), []string{"1@2", "2@1"})
	if kept := errorTexts(f.job(jobs[0].ID)); len(kept) != 1 || !strings.Contains(kept[0], "did not commit") {
		t.Errorf("kept %q", kept)
	}
}

func TestPsqlProducesAndGoConsumesInKeyOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	type entry struct{ N int }
	var seen journal[*impl.Job[entry]]
	f.work(eager, impl.Kind[entry]{Name: "post", Queue: "ledger"}.Handle(func(_ context.Context, job *impl.Job[entry]) error {
		seen.add(job)
		return nil
	}))

	const keys, rounds = 12, 15
	script := `INSERT INTO braid.queue_meta (queue, strict) VALUES ('ledger', true);`
	for n := range rounds {
		script += fmt.Sprintf(`
			INSERT INTO braid.queue_meta (queue, enqueue_shards) VALUES ('ledger', %[1]d)
			ON CONFLICT (queue) DO UPDATE SET enqueue_shards = EXCLUDED.enqueue_shards;
			BEGIN;
			SELECT braid.enqueue('ledger', 'post', '{"n": -1}', ordering_key => 'account-1');
			ROLLBACK;
			SELECT braid.enqueue('ledger', 'post', json_build_object('n', %[2]d), ordering_key => 'account-' || k)
			FROM generate_series(1, %[3]d) k;`, []int{4, 16, 3}[n*3/rounds], n, keys)
	}
	f.psql(script)

	f.eventually("every job has run", func() bool { return len(seen.all()) >= keys*rounds })
	next, shards := map[string]int{}, map[int]bool{}
	for _, job := range seen.all() {
		wantEqual(f, "next entry of "+job.Key, job.Args.N, next[job.Key])
		next[job.Key]++
		shards[job.Shard] = true
	}
	if len(next) != keys || len(shards) < 5 {
		t.Errorf("saw %d keys on %d shards", len(next), len(shards))
	}
}

// psql runs a script. The server that tests download comes without psql; there, the same
// statements go over a plain connection.
func (f *fixture) psql(script string) {
	f.t.Helper()
	url := f.pool.Config().ConnString()
	psql := exec.CommandContext(f.ctx, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname="+url)
	psql.Stdin = strings.NewReader(script)
	output, err := psql.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		f.t.Log("psql is not installed, so its script is sent directly")
		err = f.pool.AcquireFunc(f.ctx, func(conn *pgxpool.Conn) error {
			for statement := range strings.SplitSeq(script, ";") {
				if _, err := conn.Exec(f.ctx, statement); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err != nil {
		f.t.Fatalf("psql: %v\n%s", err, output)
	}
}
