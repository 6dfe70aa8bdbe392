package enginetest

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// patience is how long a test waits for something that should happen at once.
const patience = 60 * time.Second

// fixture is a migrated database of one test's own.
type fixture struct {
	*impl.Client
	t    *testing.T
	ctx  context.Context
	pool *pgxpool.Pool
}

// migratedPool spares each test a migration, which takes ten times as long as a copy.
var migratedPool = testdb.Template(func(ctx context.Context, pool *pgxpool.Pool) error {
	client, err := impl.New(pool)
	if err != nil {
		return err
	}
	return client.Migrate(ctx)
})

func newFixture(t *testing.T, options ...impl.Option) *fixture {
	t.Helper()
	f := (&fixture{t: t, ctx: t.Context(), pool: migratedPool(t)}).another(options...)
	f.exec(`SELECT setval('braid.ring', braid.rotation_mark(0))`) // as if it had been installed just now
	return f
}

// emptyFixture is a fixture that has not been migrated.
func emptyFixture(t *testing.T, options ...impl.Option) *fixture {
	t.Helper()
	return (&fixture{t: t, ctx: t.Context(), pool: testdb.Pool(t)}).another(options...)
}

// another is a second client on the same pool, which remembers nothing that the first has seen.
func (f *fixture) another(options ...impl.Option) *fixture {
	f.t.Helper()
	options = append([]impl.Option{impl.WithLogger(slog.New(slog.NewTextHandler(f.t.Output(), nil)))}, options...)
	client, err := impl.New(f.pool, options...)
	f.must(err)
	return &fixture{Client: client, t: f.t, ctx: f.ctx, pool: f.pool}
}

// reconnect is a second client on a pool of its own, as another process would have.
func (f *fixture) reconnect(change func(*pgxpool.Config), options ...impl.Option) *fixture {
	f.t.Helper()
	config := f.pool.Config()
	if change != nil {
		change(config)
	}
	pool, err := pgxpool.NewWithConfig(f.ctx, config)
	f.must(err)
	f.t.Cleanup(pool.Close)
	return (&fixture{t: f.t, ctx: f.ctx, pool: pool}).another(options...)
}

// in is the same fixture for a subtest.
func (f *fixture) in(t *testing.T) *fixture {
	return &fixture{Client: f.Client, t: t, ctx: t.Context(), pool: f.pool}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) wantErr(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Fatalf("got error %v, want %v", err, want)
	}
}

// wantCode checks the SQLSTATE of an error from the server.
func (f *fixture) wantCode(err error, code string) {
	f.t.Helper()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != code {
		f.t.Fatalf("got error %v, want SQLSTATE %s", err, code)
	}
}

// wantEqual compares deeply, except that an empty slice or map equals a nil one.
func wantEqual[T any](f *fixture, what string, got, want T) {
	f.t.Helper()
	g, w := reflect.ValueOf(&got).Elem(), reflect.ValueOf(&want).Elem()
	if kind := g.Kind(); (kind == reflect.Slice || kind == reflect.Map) && g.Len() == 0 && w.Len() == 0 {
		return
	}
	if !reflect.DeepEqual(got, want) {
		f.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// numbered returns a job of queue "q" whose arguments are n.
func numbered(n int, key string) impl.NewJob {
	return impl.NewJob{Queue: "q", Kind: "k", Args: json.RawMessage(strconv.Itoa(n)), Key: key}
}

// numberedRange returns the numbered jobs from first to last.
func numberedRange(first, last int, key string) (jobs []impl.NewJob) {
	for n := first; n <= last; n++ {
		jobs = append(jobs, numbered(n, key))
	}
	return jobs
}

// numbersOf returns the arguments of numbered jobs.
func numbersOf(jobs []*impl.RawJob) []int {
	numbers := make([]int, len(jobs))
	for i, job := range jobs {
		numbers[i], _ = strconv.Atoi(string(job.Args))
	}
	return numbers
}

func (f *fixture) enqueue(jobs ...impl.NewJob) []impl.Enqueued {
	f.t.Helper()
	results, err := f.Enqueue(f.ctx, jobs...)
	f.must(err)
	return results
}

func (f *fixture) enqueueTx(tx pgx.Tx, jobs ...impl.NewJob) []impl.Enqueued {
	f.t.Helper()
	results, err := f.EnqueueTx(f.ctx, tx, jobs...)
	f.must(err)
	return results
}

func (f *fixture) claim(most int) []*impl.RawJob {
	f.t.Helper()
	return f.claimFrom("q", most)
}

func (f *fixture) claimFrom(queue string, most int) []*impl.RawJob {
	f.t.Helper()
	jobs, err := f.Claim(f.ctx, queue, impl.ClaimOptions{Max: most})
	f.must(err)
	return jobs
}

// wantClaim claims all that it can from "q", which must be exactly these numbered jobs in this order.
func (f *fixture) wantClaim(numbers ...int) []*impl.RawJob {
	f.t.Helper()
	jobs := f.claim(10_000)
	wantEqual(f, "claimed", numbersOf(jobs), numbers)
	return jobs
}

func (f *fixture) complete(jobs ...*impl.RawJob) {
	f.t.Helper()
	leases := make([]impl.Lease, len(jobs))
	for i, job := range jobs {
		leases[i] = job.Lease
	}
	f.must(f.Complete(f.ctx, leases...))
}

func (f *fixture) maintain() impl.Maintenance {
	f.t.Helper()
	done, err := f.Maintain(f.ctx)
	f.must(err)
	return done
}

// setQueue changes the settings of "q".
func (f *fixture) setQueue(change func(*impl.QueueSettings)) {
	f.t.Helper()
	f.must(f.UpdateQueue(f.ctx, "q", change))
}

func (f *fixture) job(id int64) impl.JobInfo {
	f.t.Helper()
	job, err := f.Job(f.ctx, id)
	f.must(err)
	return job
}

func (f *fixture) wantState(id int64, state impl.State) {
	f.t.Helper()
	wantEqual(f, "state of job "+strconv.FormatInt(id, 10), f.job(id).State, state)
}

func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	_, err := f.pool.Exec(f.ctx, sql, args...)
	f.must(err)
}

func (f *fixture) execIn(tx pgx.Tx, sql string, args ...any) {
	f.t.Helper()
	_, err := tx.Exec(f.ctx, sql, args...)
	f.must(err)
}

// queryOne returns the one value that a query selects.
func queryOne[T any](f *fixture, sql string, args ...any) (value T) {
	f.t.Helper()
	f.must(f.pool.QueryRow(f.ctx, sql, args...).Scan(&value))
	return value
}

// queryAll returns the one column that a query selects.
func queryAll[T any](f *fixture, sql string, args ...any) []T {
	f.t.Helper()
	rows, _ := f.pool.Query(f.ctx, sql, args...) // CollectRows reports the error
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	f.must(err)
	return values
}

// begin opens a transaction that is rolled back, at the latest, when the test ends.
func (f *fixture) begin(level pgx.TxIsoLevel) pgx.Tx {
	f.t.Helper()
	tx, err := f.pool.BeginTx(f.ctx, pgx.TxOptions{IsoLevel: level})
	f.must(err)
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// stopClock makes the database's time stand still but for passTime. The time is kept in a
// sequence, so that old snapshots see it move too.
func (f *fixture) stopClock() {
	f.t.Helper()
	f.exec(`CREATE SEQUENCE public.test_clock;
		GRANT SELECT ON public.test_clock TO PUBLIC;
		SELECT setval('public.test_clock', (extract(epoch FROM clock_timestamp()) * 1e6)::bigint);
		CREATE OR REPLACE FUNCTION braid.now() RETURNS timestamptz LANGUAGE sql VOLATILE
		RETURN timestamptz 'epoch' + (pg_sequence_last_value('public.test_clock') || ' microseconds')::interval`)
}

func (f *fixture) passTime(d time.Duration) {
	f.t.Helper()
	f.exec(`SELECT setval('public.test_clock', pg_sequence_last_value('public.test_clock') + $1)`, d.Microseconds())
}

// eventually waits until a condition holds.
func (f *fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("waited %s in vain until %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// awaitBlocked waits until n backends of this database are waiting for a lock.
func (f *fixture) awaitBlocked(n int) {
	f.t.Helper()
	f.eventually(strconv.Itoa(n)+" backends wait for a lock", func() bool {
		return queryOne[int](f, `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND cardinality(pg_blocking_pids(pid)) > 0`) >= n
	})
}

// receive waits for a value.
func receive[T any](f *fixture, what string, values <-chan T) T {
	f.t.Helper()
	select {
	case value := <-values:
		return value
	case <-time.After(patience):
		f.t.Fatalf("waited %s in vain for %s", patience, what)
		panic("unreachable")
	}
}

// spawn starts a call that may block, and returns a function that waits for its result.
// The test does not end before the call does.
func (f *fixture) spawn(call func() error) (wait func() error) {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = call()
	}()
	wait = func() error {
		f.t.Helper()
		receive(f, "a call to return", done)
		return err
	}
	f.t.Cleanup(func() { _ = wait() })
	return wait
}

// work runs Work in the background until stop, which returns its result. A worker that the
// test leaves running must stop cleanly.
func (f *fixture) work(config impl.WorkConfig, handlers ...impl.Handler) (stop func() error) {
	ctx, cancel := context.WithCancel(f.ctx)
	wait := f.spawn(func() error { return f.Work(ctx, config, handlers...) })
	var stopped sync.Once
	f.t.Cleanup(func() { stopped.Do(func() { f.must(wait()) }) })
	return func() error {
		f.t.Helper()
		stopped.Do(func() {})
		cancel()
		return wait()
	}
}
