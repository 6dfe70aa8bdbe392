package enginetest

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// One unique key is enqueued, run and tidied again and again while a report holds a snapshot.
func TestABusyUniqueKeyCostsNoMoreBehindAnOldSnapshot(t *testing.T) {
	t.Parallel()
	uses := 30
	if soaking() {
		uses = 1000
	}
	for name, unique := range sortsOfUnique {
		t.Run(name, func(t *testing.T) {
			f := stillFixture(t)
			f.exec(`VACUUM ANALYZE braid.fingerprints, braid.spent_fingerprints`) // while empty, as autovacuum may do at any time
			f.snapshot(pgx.RepeatableRead)
			f = f.alone()
			job := uniqueJob(1, unique)
			// Index entries too: a buffer holds many dead versions, and hides the first hundreds.
			read := func() []int64 {
				f.exec(`SELECT pg_stat_force_next_flush()`)
				return queryOne[[]int64](f, `SELECT ARRAY[
					(SELECT sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read) FROM pg_statio_user_tables WHERE relname ~ 'fingerprints'),
					(SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname ~ 'fingerprints')]::bigint[]`)
			}
			use := func(times int) []int64 {
				for range times {
					f.wantDuplicateOf(f.wantAdded(job), job)
					f.complete(f.wantClaim(1)...)
					f.passTime(time.Hour)
					f.exec(`SELECT braid.open_step(); SELECT braid.tidy()`)
				}
				return read()
			}
			few, many := use(uses), use(9*uses)
			t.Logf("buffers and index entries: %v, and %v for ten times the jobs", few, many)
			// The indexes grow by a level meanwhile.
			if many[0] > 20*few[0] || many[1] > 12*few[1] {
				t.Errorf("ten times the jobs read %v buffers and index entries, against %v", many, few)
			}
		})
	}
}

// A producer's snapshot is older than the claim of the job that it sees, or than some of the key's later jobs.
func TestAnOldSnapshotNeitherAddsATwinNorTrustsAJobThatHasStarted(t *testing.T) {
	f := stillFixture(t)
	for n, level := range []pgx.TxIsoLevel{pgx.RepeatableRead, pgx.Serializable} {
		job := uniqueJob(n, impl.Unique{})
		f.wantAdded(job)
		f.complete(f.wantClaim(n)...)
		f.wantAdded(job)
		beforeClaim := f.snapshot(level)
		f.complete(f.wantClaim(n)...)
		_, err := f.EnqueueTx(f.ctx, beforeClaim, job)
		f.wantCode(err, "40001")
		f.must(beforeClaim.Rollback(f.ctx))

		f.wantAdded(job)
		running := f.wantClaim(n)
		beforeOthers := f.snapshot(level)
		f.wantAdded(job)
		f.complete(f.wantClaim(n)...)
		f.wantAdded(job)
		f.maintain()
		_, err = f.EnqueueTx(f.ctx, beforeOthers, job)
		f.wantCode(err, "40001")
		f.must(beforeOthers.Rollback(f.ctx))
		f.complete(append(running, f.wantClaim(n)...)...)
	}
	f.awaitTidy()
}

func TestSerializableProducersOfNewUniqueJobsDoNotConflict(t *testing.T) {
	f := stillFixture(t)
	a, b := f.snapshot(pgx.Serializable), f.snapshot(pgx.Serializable)
	for n, tx := range []pgx.Tx{a, b, a, b} {
		f.enqueueTx(tx, uniqueJob(n, impl.Unique{}))
	}
	f.must(errors.Join(a.Commit(f.ctx), b.Commit(f.ctx)))
	f.wantClaim(0, 2, 1, 3)
}

// A key always has a job waiting, so its newest row is never free.
func TestTheRowsOfAKeyThatStaysBusyAreTidied(t *testing.T) {
	f := stillFixture(t)
	job := uniqueJob(1, impl.Unique{})
	for range 5 {
		f.wantAdded(job)
		f.complete(f.wantClaim(1)...)
	}
	id := f.wantAdded(job)
	f.eventually("only the first row and the last are left", func() bool {
		f.maintain()
		return queryOne[int](f, `SELECT count(*) FROM braid.fingerprints`) == 2
	})
	f.wantDuplicateOf(id, job)
	f.complete(f.wantClaim(1)...)
	f.awaitTidy()
}

// Go and SQL producers race for one key while its jobs end and its rows are tidied.
func TestAKeyHasOneJobAtATimeWhileItIsTidied(t *testing.T) {
	f := stillFixture(t)
	job := uniqueJob(1, impl.Unique{UntilEnded: true})
	var (
		others sync.WaitGroup
		done   atomic.Bool
	)
	defer func() { done.Store(true); others.Wait() }()
	fromGo := func() error { _, err := f.Enqueue(f.ctx, job); return err }
	fromSQL := func() error {
		_, err := f.pool.Exec(f.ctx, `SELECT braid.enqueue('q', 'k', unique_fingerprint => $1, unique_until_ended => true)`, job.Fingerprint())
		return err
	}
	tidy := func() error { _, err := f.pool.Exec(f.ctx, `SELECT braid.tidy()`); return err }
	for _, call := range []func() error{fromGo, fromSQL, fromSQL, tidy} {
		others.Go(func() {
			for !done.Load() && !t.Failed() {
				if err := call(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 50 {
		var running []*impl.RawJob
		f.eventually("a job is claimed", func() bool { running = f.claim(10); return len(running) > 0 || t.Failed() })
		wantEqual(f, "jobs at once", len(running)+len(f.claim(10)), 1)
		f.complete(running...)
	}
}
