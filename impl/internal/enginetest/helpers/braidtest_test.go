package helpers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/impl/braidtest"
	"github.com/braid/braid/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type Email struct {
	To string `json:"to"`
	ID int64  `json:"id,omitempty"`
}

var SendEmail = impl.Kind[Email]{Name: "send_email", Queue: "mail", Key: func(e Email) string { return e.To }}

func signUp(ctx context.Context, client *impl.Client, tx pgx.Tx, address string) error {
	_, err := client.EnqueueTx(ctx, tx, SendEmail.New(Email{To: address}))
	return err
}

func sendEmail(_ context.Context, job *impl.Job[Email]) error {
	if !strings.Contains(job.Args.To, "@") {
		return impl.Permanent(errors.New("not an address"))
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, options ...impl.Option) (*impl.Client, *pgxpool.Pool) {
	t.Parallel()
	pool := testdb.Pool(t)
	client, err := impl.New(pool, append(options, impl.WithLogger(slog.New(slog.DiscardHandler)))...)
	must(t, err)
	must(t, client.Migrate(t.Context()))
	return client, pool
}

func TestAsAnApplicationWould(t *testing.T) {
	client, pool := open(t)
	tx, err := pool.Begin(t.Context())
	must(t, err)
	defer func() { must(t, tx.Rollback(t.Context())) }()

	must(t, signUp(t.Context(), client, tx, "a@example.com"))
	braidtest.RequireEnqueued(t, braidtest.Pgx(tx), SendEmail, Email{To: "a@example.com"})
	braidtest.RequireEnqueued(t, braidtest.Pgx(pool), SendEmail) // none, until the commit

	result := braidtest.Run(t, client, SendEmail, SendEmail.New(Email{To: "nobody"}), sendEmail)
	if result.State != impl.StateDead {
		t.Errorf("the job is %s after %v", result.State, result.Err)
	}
}

func TestEnqueuedThroughDatabaseSQLInAnotherSchema(t *testing.T) {
	client, pool := open(t, impl.WithSchema("my jobs"))
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	tx, err := db.BeginTx(t.Context(), nil)
	must(t, err)
	defer func() { must(t, tx.Rollback()) }()

	big, plain := Email{To: "a\x00", ID: 1<<53 + 1}, Email{To: "b"}
	later := SendEmail.New(big)
	later.Key, later.Priority, later.MaxAttempts = strings.Repeat("\xff", 200), 4, 2
	later.RunAt, later.Metadata = time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC), map[string]string{"tenant": "north"}
	enqueued, err := client.EnqueueSQLTx(t.Context(), tx, later, impl.NewJob{Queue: "mail", Kind: "other"})
	must(t, err)
	_, err = tx.ExecContext(t.Context(), `SELECT "my jobs".enqueue('mail', 'send_email', '{ "to" : "b" }')`)
	must(t, err)

	jobs := braidtest.RequireEnqueued(t, braidtest.SQL(tx).InSchema("my jobs"), SendEmail, plain, big)
	if got := jobs[0]; got.Args != plain || got.State != impl.StateReady || got.Key != "" || !got.RunAt.IsZero() {
		t.Errorf("got %+v", got)
	}
	if got := jobs[1]; got.ID != enqueued[0].ID || got.Args != big || got.State != impl.StateScheduled || got.Key != later.Key ||
		got.Priority != 4 || got.MaxAttempts != 2 || !got.RunAt.Equal(later.RunAt) || got.Metadata["tenant"] != "north" {
		t.Errorf("got %+v", got)
	}
}

type recorder struct {
	testing.TB
	failure chan string
}

func (r recorder) Fatalf(format string, args ...any) {
	r.failure <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestWrongExpectationsFailTheTest(t *testing.T) {
	client, pool := open(t)
	a, b, db := Email{To: "a"}, Email{To: "b"}, braidtest.Pgx(pool)
	enqueued, err := client.Enqueue(t.Context(), SendEmail.New(a), SendEmail.New(b))
	must(t, err)
	must(t, client.Cancel(t.Context(), enqueued[1].ID))

	for want, assert := range map[string]func(testing.TB){
		`missing [], unexpected [{"to":"a"}]`:           func(t testing.TB) { braidtest.RequireEnqueued(t, db, SendEmail) },
		`missing [{"to":"a"}], unexpected []`:           func(t testing.TB) { braidtest.RequireEnqueued(t, db, SendEmail, a, a) },
		`missing [{"to":"b"}], unexpected [{"to":"a"}]`: func(t testing.TB) { braidtest.RequireEnqueued(t, db, SendEmail, b) },
		"does not exist": func(t testing.TB) { braidtest.RequireEnqueued(t, db.InSchema("none"), SendEmail) },
		"the job's kind": func(t testing.TB) { braidtest.Run(t, client, SendEmail, impl.NewJob{Kind: "x"}, sendEmail) },
	} {
		r := recorder{t, make(chan string, 1)}
		go func() {
			assert(r)
			r.failure <- "it passed"
		}()
		if got := <-r.failure; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestRunRunsOneAttemptOfOneJob(t *testing.T) {
	client, pool := open(t)
	bystander := Email{To: "bystander"}
	_, err := client.Enqueue(t.Context(), SendEmail.New(bystander))
	must(t, err)
	kind := SendEmail
	kind.Retry = func(int, error) time.Duration { return 0 }

	for _, c := range []struct {
		state  impl.State
		err    string
		handle func(context.Context, *impl.Job[Email]) error
	}{
		{impl.StateCompleted, "<nil>", func(ctx context.Context, _ *impl.Job[Email]) error { return ctx.Err() }},
		{impl.StateScheduled, "in mail", func(_ context.Context, job *impl.Job[Email]) error { return errors.New("in " + job.Queue) }},
		{impl.StateScheduled, "panicked", func(context.Context, *impl.Job[Email]) error { panic("boom") }},
		{impl.StateCompleted, "<nil>", func(ctx context.Context, job *impl.Job[Email]) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return client.CompleteTx(ctx, tx, job.Lease) })
		}},
		{impl.StateWaiting, "callback", func(ctx context.Context, job *impl.Job[Email]) error {
			_, err := client.Callback(ctx, job.Lease)
			return errors.Join(err, impl.Wait(time.Hour))
		}},
	} {
		job, runs := kind.New(Email{To: "a"}), 0
		job.Delay = time.Hour
		result := braidtest.Run(t, client, kind, job, c.handle, func(next impl.HandlerFunc) impl.HandlerFunc {
			return func(ctx context.Context, job *impl.RawJob) error {
				runs++
				return next(ctx, job)
			}
		})
		if runs != 1 || result.State != c.state || result.Attempt != 1 || !strings.Contains(fmt.Sprint(result.Err), c.err) {
			t.Errorf("want %s and %q; got %d runs and %+v", c.state, c.err, runs, result)
		}
	}
	braidtest.RequireEnqueued(t, braidtest.Pgx(pool), SendEmail, bystander)
}
