package enginetest

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/blake3"

	"github.com/braid/braid/impl"
)

func uniqueJob(n int, unique impl.Unique) impl.NewJob {
	job := numbered(n, "")
	job.Unique = &unique
	return job
}

// wantAdded enqueues a job that must not be dropped.
func (f *fixture) wantAdded(job impl.NewJob) int64 {
	f.t.Helper()
	result := f.enqueue(job)[0]
	wantEqual(f, "duplicate", result.Duplicate, false)
	return result.ID
}

func (f *fixture) wantDuplicateOf(id int64, job impl.NewJob) {
	f.t.Helper()
	wantEqual(f, "result", f.enqueue(job)[0], impl.Enqueued{ID: id, Shard: -1, Duplicate: true})
}

func TestUniqueJobIsDroppedOnlyUntilTheFirstIsClaimed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	job := uniqueJob(1, impl.Unique{})
	first := f.wantAdded(job)
	f.wantDuplicateOf(first, job)
	running := f.wantClaim(1)

	second := f.wantAdded(job)
	f.complete(running...)
	f.maintain()
	f.wantDuplicateOf(second, job)
	wantEqual(f, "second job", f.wantClaim(1)[0].ID, second)

	job.Delay = time.Hour
	scheduled := f.wantAdded(job)
	f.wantDuplicateOf(scheduled, job)
	f.must(f.Cancel(f.ctx, scheduled))
	f.wantAdded(job)
}

func TestWhatMakesADuplicate(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	changed := func(change func(*impl.NewJob)) impl.NewJob {
		job := uniqueJob(1, impl.Unique{})
		change(&job)
		return job
	}
	results := f.enqueue(
		uniqueJob(1, impl.Unique{}),
		changed(func(j *impl.NewJob) { j.Key, j.Priority = "ordering key", 1 }),
		uniqueJob(2, impl.Unique{}),
		changed(func(j *impl.NewJob) { j.Kind = "other" }),
		changed(func(j *impl.NewJob) { j.Queue = "other" }),
		changed(func(j *impl.NewJob) { j.Unique = nil }),
		uniqueJob(3, impl.Unique{Key: "chosen"}),
		uniqueJob(4, impl.Unique{Key: "chosen"}),
	)
	for i, original := range []int{0, 0, 2, 3, 4, 5, 6, 6} {
		if got := results[i]; got.ID != results[original].ID || got.Duplicate != (original != i) {
			t.Errorf("job %d: got %+v, want the id of job %d, %d", i, got, original, results[original].ID)
		}
	}
	_, err := f.Enqueue(f.ctx, uniqueJob(1, impl.Unique{UntilEnded: true, Period: time.Hour}))
	f.wantErr(err, impl.ErrInvalid)
}

func TestUniqueUntilEnded(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	job := uniqueJob(1, impl.Unique{UntilEnded: true})
	for name, end := range map[string]func(*impl.RawJob) error{
		"complete": func(j *impl.RawJob) error { return f.Complete(f.ctx, j.Lease) },
		"cancel":   func(j *impl.RawJob) error { return f.Cancel(f.ctx, j.ID) },
		"die":      func(j *impl.RawJob) error { return f.Fail(f.ctx, j.Lease, impl.Permanent(errors.New("bad"))) },
		"complete in a transaction": func(j *impl.RawJob) error {
			return pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { return f.CompleteTx(f.ctx, tx, j.Lease) })
		},
		"complete by callback": func(j *impl.RawJob) error { return f.CompleteCallback(f.ctx, f.park(j, time.Hour)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := f.in(t)
			id := f.wantAdded(job)
			f.must(f.Fail(f.ctx, f.wantClaim(1)[0].Lease, impl.RetryAfter(errors.New("later"), 0)))
			f.wantDuplicateOf(id, job)
			f.maintain()
			f.wantClaim(1)
			f.passTime(time.Minute)
			wantEqual(f, "rescued", f.maintain().Rescued, []int64{id})
			running := f.wantClaim(1)[0]
			f.wantDuplicateOf(id, job)
			f.must(end(running))
			f.must(f.Cancel(f.ctx, f.wantAdded(job)))
		})
	}
	f.awaitTidy()
}

func TestUniqueForAPeriod(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.setClock("2030-01-01T10:20:00Z")
	job := uniqueJob(1, impl.Unique{Period: time.Hour})
	first := f.wantAdded(job)
	f.complete(f.wantClaim(1)...)
	f.setClock("2030-01-01T10:59:59.999999Z")
	f.maintain()
	f.wantDuplicateOf(first, job)

	f.setClock("2030-01-01T11:00:00Z")
	f.wantDuplicateOf(f.wantAdded(job), job)
	f.passTime(time.Hour)
	f.awaitTidy()
}

func TestGoAndSQLSeeEachOthersDuplicates(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	fromSQL := func(identity, options string) (result impl.Enqueued) {
		fingerprint := blake3.Sum256([]byte(identity))
		tx := f.begin(pgx.ReadCommitted)
		f.must(tx.QueryRow(f.ctx, `SELECT braid.enqueue('q', 'k', '0', unique_fingerprint => $1`+options+`)`, fingerprint[:]).Scan(&result.ID))
		f.must(tx.QueryRow(f.ctx, `SELECT braid.was_duplicate()`).Scan(&result.Duplicate))
		f.must(tx.Commit(f.ctx))
		return result
	}
	first := f.wantAdded(uniqueJob(1, impl.Unique{}))
	wantEqual(f, "from SQL", fromSQL("q\x00k\x001", ""), impl.Enqueued{ID: first, Duplicate: true})

	untilEnded := fromSQL("q\x00k\x00a", ", unique_until_ended => true")
	forAPeriod := fromSQL("q\x00k\x00b", ", unique_period => '30000 days'")
	wantEqual(f, "duplicates", untilEnded.Duplicate || forAPeriod.Duplicate, false)
	f.complete(f.wantClaim(1, 0, 0)[2])
	f.wantDuplicateOf(untilEnded.ID, uniqueJob(7, impl.Unique{Key: "a"}))
	f.wantDuplicateOf(forAPeriod.ID, uniqueJob(7, impl.Unique{Key: "b"}))
}

func TestRacingProducersAddOneUniqueJob(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var producers sync.WaitGroup
	for range 8 {
		producers.Go(func() {
			for n := range 10 {
				if _, err := f.Enqueue(f.ctx, uniqueJob(n, impl.Unique{})); err != nil {
					t.Error(err)
				}
			}
		})
	}
	producers.Wait()
	f.wantClaim(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
}

func TestUniqueJobWaitsForAnUncommittedDuplicate(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for n, commit := range []bool{true, false} {
		job, tx := uniqueJob(n, impl.Unique{}), f.begin(pgx.ReadCommitted)
		open := f.enqueueTx(tx, job)[0]
		var results []impl.Enqueued
		wait := f.spawn(func() (err error) {
			results, err = f.Enqueue(f.ctx, job)
			return err
		})
		f.awaitBlocked(1)
		f.enqueue(numbered(9, "")) // other jobs do not wait
		if commit {
			f.must(tx.Commit(f.ctx))
		} else {
			f.must(tx.Rollback(f.ctx))
		}
		f.must(wait())
		wantEqual(f, "duplicate, and of the open job", []bool{results[0].Duplicate, results[0].ID == open.ID}, []bool{commit, commit})
		f.wantClaim(9, n)
	}
}

// The duplicate was dropped on the promise that the first job would see what its transaction wrote.
func TestJobDoesNotStartWhileADroppedDuplicatesTransactionIsOpen(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	job := uniqueJob(1, impl.Unique{})
	f.enqueue(job, numbered(2, ""))
	tx := f.begin(pgx.ReadCommitted)
	wantEqual(f, "duplicate", f.enqueueTx(tx, job)[0].Duplicate, true)

	f.wantClaim(2)
	f.passTime(time.Second)
	f.maintain()
	f.wantClaim()
	f.must(tx.Commit(f.ctx))
	f.passTime(time.Second)
	f.maintain()
	wantEqual(f, "attempt", f.wantClaim(1)[0].Attempt, 1)
}

func TestDuplicateThatASnapshotCannotSeeIsASerializationFailure(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for n, level := range []pgx.TxIsoLevel{pgx.RepeatableRead, pgx.Serializable} {
		job, old := uniqueJob(n, impl.Unique{}), f.begin(level)
		f.execIn(old, `SELECT 1`)
		id := f.wantAdded(job)
		_, err := f.EnqueueTx(f.ctx, old, job)
		f.wantCode(err, "40001")

		again := f.begin(level)
		wantEqual(f, "on the retry", f.enqueueTx(again, job)[0], impl.Enqueued{ID: id, Shard: -1, Duplicate: true})
		f.must(again.Commit(f.ctx))
	}
}

func TestUniqueJobsInOppositeOrdersDeadlockInCallersTransactions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	jobs := []impl.NewJob{uniqueJob(0, impl.Unique{}), uniqueJob(1, impl.Unique{})}
	txs := []pgx.Tx{f.begin(pgx.ReadCommitted), f.begin(pgx.ReadCommitted)}
	var waits []func() error
	for i, tx := range txs {
		f.enqueueTx(tx, jobs[i])
	}
	for i, tx := range txs {
		waits = append(waits, f.spawn(func() error {
			_, err := f.EnqueueTx(f.ctx, tx, jobs[1-i])
			return errors.Join(err, tx.Commit(f.ctx))
		}))
	}
	f.wantCode(errors.Join(waits[0](), waits[1]()), "40P01")
	wantEqual(f, "jobs of the winner", len(f.claim(10)), 2)
}

func TestUniqueJobsShareAPackWithoutTheirDuplicates(t *testing.T) {
	f := stillFixture(t)
	unique := func(n int, identity, key string) impl.NewJob {
		return with(numbered(n, key), func(j *impl.NewJob) {
			j.Unique, j.Metadata = &impl.Unique{Key: identity, UntilEnded: true}, map[string]string{"n": string(j.Args)}
		})
	}
	earlier := f.enqueue(numbered(1, ""), unique(2, "a", ""))[1]
	results := f.enqueue(unique(90, "a", "x"), unique(3, "b", "key"), numbered(4, ""), unique(91, "b", ""), unique(5, "c", "longer key"))
	wantEqual(f, "a twin from before", results[0], impl.Enqueued{ID: earlier.ID, Shard: -1, Duplicate: true})
	wantEqual(f, "a twin in the call", results[3], impl.Enqueued{ID: results[1].ID, Shard: -1, Duplicate: true})
	wantEqual(f, "a twin of a job that is not its pack's first", f.enqueue(unique(92, "c", ""))[0], impl.Enqueued{ID: results[4].ID, Shard: -1, Duplicate: true})
	wantEqual(f, "packs", queryOne[int](f, `SELECT count(*) FROM braid.packs`), 2)

	jobs := f.wantClaim(1, 2, 3, 4, 5)
	for i, want := range []struct {
		id       int64
		key, tag string
	}{{results[1].ID, "key", "3"}, {results[2].ID, "", ""}, {results[4].ID, "longer key", "5"}} {
		if job := jobs[2+i]; job.ID != want.id || job.Key != want.key || job.Metadata["n"] != want.tag {
			t.Errorf("got job %d with key %q and metadata %v, want %v", job.ID, job.Key, job.Metadata, want)
		}
	}
	f.complete(jobs[2])
	again := f.enqueue(unique(6, "b", ""), unique(93, "c", ""))
	wantEqual(f, "duplicates once one has ended", []bool{again[0].Duplicate, again[1].Duplicate}, []bool{false, true})
}
