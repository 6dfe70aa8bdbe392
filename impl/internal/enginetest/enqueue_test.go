package enginetest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// manyStatements returns jobs 1 to 20 of key "a", padded so that they take three statements.
func manyStatements() []impl.NewJob {
	jobs := numberedRange(1, 20, "a")
	for i := range jobs {
		jobs[i].Args = append(jobs[i].Args, slices.Repeat([]byte{' '}, 500<<10)...)
	}
	return jobs
}

func (f *fixture) wantManyStatements(results []impl.Enqueued) {
	f.t.Helper()
	sent, jobs := manyStatements(), f.consume("q", 100)
	wantEqual(f, "jobs", len(jobs), len(sent))
	for i, job := range jobs {
		if job.ID != results[i].ID || !slices.Equal(job.Args, sent[i].Args) {
			f.t.Fatalf("claim %d is job %d with arguments %.5q, want job %d with %.5q", i, job.ID, job.Args, results[i].ID, sent[i].Args)
		}
	}
}

func TestNoLossInACallOfManyStatements(t *testing.T) {
	f := stillFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Width = 4 }) // so that the first statement is turned back
	f.wantManyStatements(f.enqueue(manyStatements()...))

	f.must(f.UpdateQueue(f.ctx, "strict", func(s *impl.QueueSettings) { s.Strict = true }))
	refusedAtTheEnd := append(manyStatements(), inQueue("strict", atPriority(1, numbered(21, "a"))))
	_, err := f.Enqueue(f.ctx, refusedAtTheEnd...)
	f.wantErr(err, impl.ErrInvalid)
	f.wantClaim()

	// A caller who commits after the failure gets none of that call, and all of the next.
	tx := f.begin(pgx.RepeatableRead)
	_, err = f.EnqueueTx(f.ctx, tx, refusedAtTheEnd...)
	f.wantErr(err, impl.ErrInvalid)
	results := f.enqueueTx(tx, manyStatements()...)
	f.must(tx.Commit(f.ctx))
	f.wantManyStatements(results)
}

func TestLaneFIFOInABatchOfMixedJobs(t *testing.T) {
	f := stillFixture(t)
	jobs := numberedRange(1, 400, "")
	for i := range jobs {
		switch i % 7 {
		case 1, 2:
			jobs[i].Key = "a"
		case 4:
			jobs[i].Kind = "another"
		case 5:
			jobs[i].Metadata = map[string]string{"n": string(jobs[i].Args)}
		}
	}
	results := f.enqueue(jobs...)
	for i, job := range f.wantClaim(counting(1, 400)...) {
		wantEqual(f, "job", []any{job.ID, job.LaneSeq, job.Key, job.Kind, job.Metadata["n"]},
			[]any{results[i].ID, int64(i + 1), jobs[i].Key, jobs[i].Kind, jobs[i].Metadata["n"]})
	}
}

func TestEveryOptionArrivesFromGoAndSQLInEveryExecMode(t *testing.T) {
	t.Parallel()
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		t.Run(mode.String(), func(t *testing.T) {
			f := stillFixture(t).reconnect(func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = mode })
			f.everyOptionArrives()
			f.liveAWholeLife()
			f.setWidth(1)
			ids, _, token := f.oneInEachState()
			f.must(f.ResumeCallback(f.ctx, token, json.RawMessage(`{"a": "\u0000"}`)))
			f.must(f.Retry(f.ctx, ids[impl.StateScheduled]))
			f.must(f.Move(f.ctx, ids[impl.StateBlocked], "to"))
			redriven, err := f.Redrive(f.ctx, ids[impl.StateDead], ids[impl.StateReady])
			f.must(err)
			wantEqual(f, "redriven", redriven, 1)
			f.expireLeases()
			wantEqual(f, "resumed with", string(f.wantClaim(6, 1, 7, 3, 0)[1].Resumed), `{"a": "\u0000"}`)
		})
	}
}

func (f *fixture) everyOptionArrives() {
	f.t.Helper()
	job := impl.NewJob{
		Queue: `it's "q" $1 \`, Kind: "k;--", Args: json.RawMessage(`{"b": "\\ ' $1",  "a": 1}`), Key: "\x00\xff'\\",
		Priority: 3, MaxAttempts: 7, Timeout: 90 * time.Second, Metadata: map[string]string{"who": `o'neil \`},
		RunAt: queryOne[time.Time](f, `SELECT braid.now() + interval '1 hour'`),
	}
	f.enqueue(job)
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, job)
	f.enqueueTx(tx, job, job)
	f.execIn(tx, `SELECT braid.enqueue($1, $2, $3, ordering_key => $4::bytea, priority => 3, max_attempts => 7,
		timeout => '90 seconds', metadata => '{"who": "o''neil \\"}', run_at => $5)`,
		job.Queue, job.Kind, string(job.Args), []byte(job.Key), job.RunAt)
	f.must(tx.Commit(f.ctx))

	f.passTime(time.Hour - time.Microsecond)
	wantEqual(f, "promoted early", f.maintain().Promoted, nil)
	f.passTime(time.Microsecond)
	f.maintain()
	jobs := f.consume(job.Queue, 10)
	wantEqual(f, "jobs", len(jobs), 5)
	for _, got := range jobs {
		wantEqual(f, "job", impl.NewJob{
			Queue: got.Queue, Kind: got.Kind, Args: got.Args, Key: got.Key, Priority: got.Priority, MaxAttempts: got.MaxAttempts,
			Timeout: got.Timeout, Metadata: got.Metadata, RunAt: job.RunAt,
		}, job)
	}
}

func TestNoLossIsReportedAsUnknownWhenTheCommitGetsNoAnswer(t *testing.T) {
	f := stillFixture(t)
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	if _, err := f.Enqueue(ended, numbered(1, "")); err == nil || errors.Is(err, impl.ErrOutcomeUnknown) {
		t.Fatalf("a call that was never sent returned %v", err)
	}

	f.breakpoint("AFTER INSERT ON braid.arrivals FOR EACH ROW")
	wait := f.spawnEnqueue(f.ctx, numbered(1, ""))
	f.awaitBlocked(1)
	f.exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND cardinality(pg_blocking_pids(pid)) > 0`)
	f.wantErr(wait(), impl.ErrOutcomeUnknown)
	f.enqueue(numbered(2, ""))
	f.wantClaim(2)
}

func TestArgumentsThatAreEditedInPlaceAreCheckedAgain(t *testing.T) {
	t.Parallel()
	job := impl.Kind[string]{Name: "k", Queue: "q"}.New("abc")
	job.Args[0] = '{'
	if err := job.Validate(); !errors.Is(err, impl.ErrInvalid) {
		t.Errorf("%s gave %v", job.Args, err)
	}
}
