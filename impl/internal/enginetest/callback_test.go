package enginetest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

func (f *fixture) token(job *impl.RawJob) string {
	f.t.Helper()
	token, err := f.Callback(f.ctx, job.Lease)
	f.must(err)
	return token
}

// park leaves a claimed job waiting, and returns its token.
func (f *fixture) park(job *impl.RawJob, timeout time.Duration) string {
	f.t.Helper()
	token := f.token(job)
	f.must(f.Fail(f.ctx, job.Lease, impl.Wait(timeout)))
	return token
}

func TestEachAnswerFromGoOrSQLBeforeOrAfterTheJobIsParked(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	const payload = `{"b": "\u0000", "a": 9007199254740993}`
	fromSQL := func(call string) func(string) error {
		return func(token string) error {
			if !queryOne[bool](f, `SELECT braid.`+call, token) {
				return impl.ErrNotFound
			}
			return nil
		}
	}
	completed := func(f *fixture, id int64) { f.wantState(id, impl.StateCompleted) }
	failed := func(f *fixture, id int64) {
		f.wantState(id, impl.StateScheduled)
		wantEqual(f, "errors", errorTexts(f.job(id)), []string{"declined"})
	}
	resumed := func(f *fixture, _ int64) {
		job := f.wantClaim(1)[0]
		wantEqual(f, "payload and attempt", []any{string(job.Resumed), job.Attempt}, []any{payload, 1})
	}
	for name, c := range map[string]struct {
		answer func(token string) error
		check  func(*fixture, int64)
	}{
		"CompleteCallback":  {func(token string) error { return f.CompleteCallback(f.ctx, token) }, completed},
		"FailCallback":      {func(token string) error { return f.FailCallback(f.ctx, token, "declined") }, failed},
		"ResumeCallback":    {func(token string) error { return f.ResumeCallback(f.ctx, token, []byte(payload)) }, resumed},
		"complete_callback": {fromSQL(`complete_callback($1)`), completed},
		"fail_callback":     {fromSQL(`fail_callback($1, 'declined')`), failed},
		"resume_callback":   {fromSQL(`resume_callback($1, '` + payload + `')`), resumed},
	} {
		for when, early := range map[string]bool{"before": true, "after": false} {
			t.Run(name+" "+when, func(t *testing.T) {
				f := f.in(t)
				f.enqueue(numbered(1, ""))
				job := f.wantClaim(1)[0]
				token := f.token(job)
				if early {
					f.must(c.answer(token))
					f.maintain()
					f.wantState(job.ID, impl.StateRunning)
				}
				wantEqual(f, "the token, asked for again", f.park(job, time.Hour), token)
				if !early {
					f.wantState(job.ID, impl.StateWaiting)
					f.must(c.answer(token))
				}
				f.wantErr(c.answer(token), impl.ErrNotFound)
				f.maintain()
				c.check(f, job.ID)
			})
		}
	}
	wantEqual(f, "tokens left", queryOne[int](f, `SELECT count(*) FROM braid.callbacks`), 0)
}

func TestTokenIsVoidOnceItsAttemptEndsAnotherWay(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.enqueue(numberedRange(1, 5, "")...)
	jobs := f.wantClaim(1, 2, 3, 4, 5)
	tokens := []string{"", "made up", "\x00\xff"}
	for _, job := range jobs {
		tokens = append(tokens, f.token(job))
	}
	f.wantErr(f.ResumeCallback(f.ctx, tokens[3], []byte(`{`)), impl.ErrInvalid)
	f.complete(jobs[0])
	f.must(f.Fail(f.ctx, jobs[1].Lease, errors.New("no")))
	f.must(f.Cancel(f.ctx, jobs[2].ID))
	f.park(jobs[3], time.Hour)
	f.must(f.Cancel(f.ctx, jobs[3].ID))
	f.passTime(time.Minute)
	wantEqual(f, "rescued", f.maintain().Rescued, []int64{jobs[4].ID})

	for _, token := range tokens {
		f.wantErr(f.CompleteCallback(f.ctx, token), impl.ErrNotFound)
	}
	_, err := f.Callback(f.ctx, jobs[4].Lease)
	f.wantErr(err, impl.ErrLeaseLost)
}

func TestCallbackThatNeverComesIsRescuedToTheSameShard(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.must(f.SetShards(f.ctx, "q", 64))
	job := numbered(1, "account-1")
	job.MaxAttempts = 2
	enqueued := f.enqueue(job)[0]
	if enqueued.Shard == 0 {
		t.Fatal("the test needs a key whose shard changes with the width")
	}
	token := f.park(f.wantClaim(1)[0], time.Hour)
	f.must(f.SetShards(f.ctx, "q", 1))
	f.passTime(time.Hour - time.Microsecond)
	wantEqual(f, "rescued", f.maintain().Rescued, nil)
	f.passTime(time.Microsecond)
	wantEqual(f, "rescued", f.maintain().Rescued, []int64{enqueued.ID})

	again := f.wantClaim(1)[0]
	wantEqual(f, "shard and attempt", []int{again.Shard, again.Attempt}, []int{enqueued.Shard, 2})
	f.park(again, time.Hour)
	f.wantErr(f.CompleteCallback(f.ctx, token), impl.ErrNotFound) // the first attempt's
	f.passTime(time.Hour)
	f.maintain()
	f.wantState(enqueued.ID, impl.StateDead)
	if kept := errorTexts(f.job(enqueued.ID)); len(kept) != 2 || !strings.Contains(kept[1], "callback never came") {
		t.Errorf("kept %q", kept)
	}
}

func TestAnswerInAnOpenTransactionBeatsTheTimeOutOnlyIfItCommits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.enqueue(numberedRange(1, 2, "")...)
	jobs, txs := f.wantClaim(1, 2), []pgx.Tx{f.begin(pgx.ReadCommitted), f.begin(pgx.ReadCommitted)}
	for i, job := range jobs {
		f.execIn(txs[i], `SELECT braid.complete_callback($1)`, f.park(job, time.Second))
	}
	f.passTime(time.Second)
	wantEqual(f, "rescued", f.maintain().Rescued, nil)
	f.must(errors.Join(txs[0].Commit(f.ctx), txs[1].Rollback(f.ctx)))
	wantEqual(f, "rescued", f.maintain().Rescued, []int64{jobs[1].ID})
	f.wantState(jobs[0].ID, impl.StateCompleted)
}

func TestWaitingJobHoldsItsStrictKeyButNoWorker(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Strict = true })
	jobs := f.enqueue(numbered(1, "a"), numbered(2, "a"), numbered(3, "b"))
	config := eager
	config.Concurrency = 1
	var runs journal[int]
	tokens := make(chan string, 2)
	f.work(config, numberKind.Handle(func(ctx context.Context, job *numberJob) error {
		if runs.add(job.Args); job.Args != 1 {
			return nil
		}
		token, err := f.Callback(ctx, job.Lease)
		tokens <- token
		return errors.Join(err, impl.Wait(time.Hour))
	}))
	f.awaitState(jobs[2].ID, impl.StateCompleted)
	f.wantState(jobs[0].ID, impl.StateWaiting)
	f.wantState(jobs[1].ID, impl.StateBlocked)

	f.must(f.ResumeCallback(f.ctx, receive(f, "a token", tokens), nil))
	f.exec(`SELECT braid.complete_callback($1)`, receive(f, "a second token", tokens))
	f.awaitState(jobs[1].ID, impl.StateCompleted)
	wantEqual(f, "runs", runs.all(), []int{1, 3, 1, 2})
}

// A job whose handler returned Wait cannot have killed its process, so it need not run alone.
func TestJobsWhoseCallbacksTimedOutRunSideBySide(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	kind := numberKind
	kind.MaxAttempts = 2
	f.enqueue(kind.New(1), kind.New(2))
	for _, job := range f.wantClaim(1, 2) {
		f.park(job, 0)
	}
	started, release := make(chan *numberJob, 2), make(chan struct{})
	defer close(release)
	f.work(eager, kind.Handle(holdJobs(started, release)))
	receive(f, "one job", started)
	receive(f, "the other", started)
}

// A worker that got no answer sends its report again.
func TestTokenOutlivesAWaitThatIsReportedTwice(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	job := f.wantClaim(1)[0]
	token := f.park(job, time.Hour)
	f.wantErr(f.Fail(f.ctx, job.Lease, impl.Wait(time.Hour)), impl.ErrLeaseLost)
	f.must(f.CompleteCallback(f.ctx, token))
}
