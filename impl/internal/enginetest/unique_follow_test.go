package enginetest

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

var sortsOfUnique = map[string]impl.Unique{"until claimed": {}, "until ended": {UntilEnded: true}, "for a period": {Period: time.Hour}}

// bury claims the one ready job of a queue, and lets it die.
func (f *fixture) bury(queue string) {
	f.t.Helper()
	jobs := f.claimFrom(queue, 10)
	wantEqual(f, "jobs to bury", len(jobs), 1)
	f.must(f.Fail(f.ctx, jobs[0].Lease, impl.Permanent(errors.New("bad"))))
}

func (f *fixture) redrive(ids ...int64) {
	f.t.Helper()
	n, err := f.Redrive(f.ctx, ids...)
	f.must(err)
	wantEqual(f, "redriven", n, len(ids))
}

// awaitTidy maintains, and lets time pass, until no fingerprint is left. Tidy waits for the whole server's transactions.
func (f *fixture) awaitTidy() {
	f.t.Helper()
	f.eventually("the fingerprints are tidied", func() bool {
		f.maintain()
		f.passTime(time.Minute)
		return queryOne[int](f, `SELECT (SELECT count(*) FROM braid.fingerprints) + count(*) FROM braid.spent_fingerprints`) == 0
	})
}

// Unique jobs that are ready, scheduled and blocked are moved, one by one or with their queue.
func TestUniquenessFollowsAMovedJob(t *testing.T) {
	t.Parallel()
	for _, whole := range []bool{false, true} {
		f := newFixture(t)
		f.stopClock()
		f.setClock("2030-01-01T10:20:00Z")
		f.setStrict(true)
		f.enqueue(numbered(0, "held"))
		var jobs []impl.NewJob
		add := func(change func(*impl.NewJob)) {
			for _, unique := range sortsOfUnique {
				jobs = append(jobs, with(uniqueJob(len(jobs)+1, unique), change))
			}
		}
		add(func(j *impl.NewJob) { j.Key = "held" })
		results := f.enqueue(jobs...)
		f.wantClaim(0)
		add(func(j *impl.NewJob) { j.Delay = time.Minute })
		add(func(j *impl.NewJob) { j.Unique.Key = "key " + string(j.Args) })
		results = append(results, f.enqueue(jobs[3:]...)...)
		f.wantCounts(map[impl.State]int64{impl.StateRunning: 1, impl.StateBlocked: 3, impl.StateScheduled: 3, impl.StateReady: 3})

		for _, way := range [][2]string{{"q", "next"}, {"next", "last"}} {
			if whole {
				_, err := f.MoveQueue(f.ctx, way[0], way[1], nil)
				f.must(err)
			}
			for i, job := range jobs {
				if !whole {
					f.must(f.Move(f.ctx, results[i].ID, way[1]))
				}
				f.wantDuplicateOf(results[i].ID, inQueue(way[1], job))
				f.wantAdded(inQueue(way[0], job))
			}
		}
		f.passTime(time.Minute)
		f.maintain()
		running := f.claimFrom("last", 100)
		for i, job := range jobs {
			twin := f.enqueue(inQueue("last", job))[0]
			wantEqual(f, "a duplicate of the running job", twin.ID == results[i].ID, job.Unique.UntilEnded || job.Unique.Period > 0)
		}
		wantEqual(f, "jobs that arrived", len(running), len(jobs))
	}
}

// A unique job dies, and is redriven before or after its fingerprint has been tidied away.
func TestUniquenessReturnsWithARedrivenJob(t *testing.T) {
	f := stillFixture(t)
	for _, unique := range []impl.Unique{{}, {UntilEnded: true}} {
		job := uniqueJob(1, unique)
		id := f.wantAdded(job)
		for _, tidy := range []bool{false, true} {
			f.bury("q")
			if tidy {
				f.awaitTidy()
			}
			f.redrive(id)
			f.maintain()
			f.wantDuplicateOf(id, job)
			wantEqual(f, "the answer to SQL", queryOne[int64](f, `SELECT braid.enqueue('q', 'k', unique_fingerprint => $1)`, job.Fingerprint()), id)
		}

		// One that has run holds in its new queue just what it held in its old one, until it is redriven there.
		f.must(f.Fail(f.ctx, f.wantClaim(1)[0].Lease, impl.Snooze(time.Hour)))
		f.must(errors.Join(f.Move(f.ctx, id, "to"), f.Retry(f.ctx, id)))
		twin := f.enqueue(inQueue("to", job))[0]
		wantEqual(f, "a duplicate of a job that has run", twin.Duplicate, unique.UntilEnded)
		if !twin.Duplicate {
			f.must(f.Cancel(f.ctx, twin.ID))
		}
		f.bury("to")
		f.redrive(id)
		f.wantDuplicateOf(id, inQueue("to", job))
		f.must(errors.Join(f.Cancel(f.ctx, f.wantAdded(job)), f.Cancel(f.ctx, id)))
	}
}

// A unique job is moved, and another redriven, to where a twin is waiting.
func TestAJobThatArrivesBesideItsTwinIsKept(t *testing.T) {
	f := stillFixture(t)
	job := uniqueJob(1, impl.Unique{UntilEnded: true})
	dead := f.wantAdded(job)
	f.bury("q")
	twin, moved := f.wantAdded(job), f.wantAdded(inQueue("from", job))
	f.redrive(dead)
	f.must(f.Move(f.ctx, moved, "q"))
	f.wantAdded(inQueue("from", job))

	running := f.wantClaim(1, 1, 1)
	f.complete(running[1:]...)
	f.wantDuplicateOf(twin, job)
	f.complete(running[0])
	f.wantAdded(job)
}

// A job with a fingerprint from SQL, or one that schema 1 stored, is moved away and back.
func TestAMovedJobGivesUpAFingerprintThatSQLPassed(t *testing.T) {
	f := stillFixture(t)
	enqueue := func(queue, name string) int64 {
		return queryOne[int64](f, `SELECT braid.enqueue($1, 'k', unique_fingerprint => sha256($2))`, queue, []byte(name))
	}
	for _, name := range []string{"new", "stored"} {
		id := enqueue("q", name)
		if name == "stored" {
			f.exec(`UPDATE braid.fingerprints SET identity = NULL WHERE job_id = $1`, id)
		}
		f.must(f.Move(f.ctx, id, "to"))
		wantEqual(f, "the new queue's answer", enqueue("to", name), id)
		f.must(f.Cancel(f.ctx, enqueue("q", name)))
		f.must(f.Move(f.ctx, id, "q"))
		wantEqual(f, "the answer once it is back", enqueue("q", name), id)
	}
}

// A job is moved while an open transaction has enqueued its twin, in the old queue or the new.
func TestAMoveWaitsForATwinsTransactionAndClaimsDoNot(t *testing.T) {
	f := stillFixture(t)
	for n, queue := range []string{"q", "to"} {
		job := uniqueJob(n, impl.Unique{UntilEnded: true})
		f.enqueue(numbered(9, ""))
		id, tx := f.wantAdded(job), f.begin(pgx.ReadCommitted)
		f.enqueueTx(tx, inQueue(queue, job))
		moved := f.spawn(func() error { return f.Move(f.ctx, id, "to") })
		f.awaitBlocked(1)
		wantEqual(f, "claimed meanwhile", numbersOf(f.claim(1)), []int{9})
		f.must(errors.Join(tx.Rollback(f.ctx), moved()))
		f.wantDuplicateOf(id, inQueue("to", job))
	}
}
