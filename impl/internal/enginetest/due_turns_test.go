package enginetest

import (
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

const dueBatch = 500

// schedule enqueues numbered jobs that fall due after a delay, and returns their ids.
func (f *fixture) schedule(queue string, delay time.Duration, first, last int) []int64 {
	f.t.Helper()
	jobs := numberedRange(first, last, "")
	for i := range jobs {
		jobs[i].Queue, jobs[i].Delay = queue, delay
	}
	return idsOf(f.enqueue(jobs...))
}

// dueBatchOf runs one batch of a step of maintenance, and returns its jobs.
func (f *fixture) dueBatchOf(step string) (jobs []int64) {
	f.t.Helper()
	f.must(pgx.BeginTxFunc(f.ctx, f.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		f.execIn(tx, `SELECT braid.open_step()`)
		return tx.QueryRow(f.ctx, `SELECT jobs FROM braid.run_due($1, $2, 0)`, step, dueBatch).Scan(&jobs)
	}))
	return jobs
}

func (f *fixture) wantAmongFirst(most int, jobs []int64, wanted ...int64) {
	f.t.Helper()
	for _, id := range wanted {
		if at := slices.Index(jobs, id); at < 0 || at >= most {
			f.t.Errorf("job %d is at %d of %d, want it among the first %d", id, at, len(jobs), most)
		}
	}
}

// Bursts fall due in a paused queue and in another. So do a third queue's job, between them, and an urgent job after them.
func TestNoStarvationByABurstThatFallsDue(t *testing.T) {
	burst := 1500
	if soaking() {
		burst = 100_000
	}
	f := stillFixture(t)
	f.must(f.Pause(f.ctx, "paused"))
	f.schedule("paused", time.Second, 1, burst)
	between := f.schedule("other", 2*time.Second, 1, 1)[0]
	second := f.schedule("q", 3*time.Second, 1, 1500)
	urgent := f.enqueue(delayedBy(4*time.Second, atPriority(1, numbered(0, ""))))[0].ID
	f.passTime(4 * time.Second)
	// A batch looks 50,000 rows further.
	f.wantAmongFirst(dueBatch*(1+2*(burst/50_000)), f.maintain().Promoted, between, second[0], urgent)
	wantEqual(f, "order", numbersOf(f.consume("q", 2000)), counting(0, 1500))
}

// While a burst is being promoted, more jobs fall due in its queue and in another, and a slow commit adds one that is overdue.
func TestNoStarvationByABurstThatIsUnderWay(t *testing.T) {
	f := stillFixture(t)
	ids := f.schedule("q", 2*time.Second, 1, 1700)
	slow := f.begin(pgx.ReadCommitted)
	late := f.enqueueTx(slow, inQueue("slow", delayedBy(time.Second, numbered(1, ""))))[0].ID
	f.passTime(2 * time.Second)
	f.dueBatchOf("promote")

	f.must(slow.Commit(f.ctx))
	f.must(f.Cancel(f.ctx, ids[1699]))
	f.schedule("q", time.Second, 1700, 1710)
	other := f.schedule("other", time.Second, 1, 1)[0]
	f.passTime(time.Second)
	f.wantAmongFirst(dueBatch, f.dueBatchOf("promote"), late, other)

	f.schedule("q", time.Second, 1711, 2400)
	f.passTime(time.Second)
	f.maintain()
	wantEqual(f, "order", numbersOf(f.consume("q", 3000)), counting(1, 2400))
}

// A burst of one queue's leases expire, or its callbacks time out or are answered, just before one of another queue.
func TestNoStarvationByABurstOfRescuesOrCallbacks(t *testing.T) {
	for _, step := range []string{"rescue", "expire", "answer"} {
		t.Run(step, func(t *testing.T) {
			f := stillFixture(t)
			f.enqueue(append(numberedRange(1, dueBatch+20, ""), inQueue("other", numbered(0, "")))...)
			jobs := f.claim(1000)
			f.passTime(time.Second)
			jobs = append(jobs, f.claimFrom("other", 1)...)
			if step != "rescue" {
				f.leaveWaiting(jobs)
			}
			if step == "answer" {
				f.exec(`SELECT braid.resume_callback(token) FROM braid.callbacks`)
			} else {
				f.passTime(time.Hour)
				f.exec(`SELECT braid.sweep()`)
			}
			first := f.dueBatchOf(step)
			f.wantAmongFirst(dueBatch, first, jobs[len(jobs)-1].ID)
			wantEqual(f, "jobs of both batches", len(first)+len(f.dueBatchOf(step)), len(jobs))
			wantEqual(f, "order", numbersOf(f.consume("q", 1000)), counting(1, dueBatch+20))
		})
	}
}

// leaveWaiting has running jobs wait a minute for their callbacks.
func (f *fixture) leaveWaiting(jobs []*impl.RawJob) {
	f.t.Helper()
	for _, job := range jobs {
		_, err := f.Callback(f.ctx, job.Lease)
		f.must(err)
		f.must(f.Fail(f.ctx, job.Lease, impl.Wait(time.Minute)))
	}
}

// One job in the middle of a burst cannot be promoted.
func TestABurstIsPromotedInOrderAroundAJobThatFails(t *testing.T) {
	f := stillFixture(t)
	ids := f.schedule("q", time.Second, 1, 620)
	f.exec(`CREATE TABLE pinned (id bigint REFERENCES braid.deferred_jobs)`)
	f.exec(`INSERT INTO pinned VALUES ($1)`, ids[549])
	f.passTime(time.Second)
	wantEqual(f, "promoted", f.maintain().Promoted, slices.Delete(ids, 549, 550))
}

func TestPromotionCostsTheSameForEachJob(t *testing.T) {
	f := stillFixture(t).alone()
	f.exec(`VACUUM ANALYZE`) // of empty tables, after which the session keeps its plans
	promote := func(jobs int) int64 {
		f.schedule("q", time.Second, 1, jobs)
		f.passTime(time.Second)
		return f.rowsRead(func() {
			for left := jobs; left > 0; left -= dueBatch {
				wantEqual(f, "promoted", len(f.dueBatchOf("promote")), min(left, dueBatch))
			}
		}) * 100 / int64(jobs)
	}
	few, burst := promote(5), promote(1000)
	f.exec(`SELECT braid.enqueue('queue-' || n, 'k', run_at => braid.now() + '1 day') FROM generate_series(1, 1000) n`)
	f.wantNoDearer("a hundred jobs of a large burst", promote(8000), burst)
	f.wantNoDearer("a few jobs, beside many queues with jobs for later", promote(5), few)
}
