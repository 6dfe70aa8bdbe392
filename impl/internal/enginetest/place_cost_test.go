package enginetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// pagesRead is like rowsRead, and also grows with the rows and index entries that were read in vain.
func (f *fixture) pagesRead(calls func()) int64 {
	f.t.Helper()
	total := func() int64 {
		f.exec(`SELECT pg_stat_force_next_flush()`)
		return queryOne[int64](f, `SELECT sum(heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit)
			FROM pg_statio_user_tables WHERE schemaname = 'braid'`)
	}
	before := total()
	calls()
	return total() - before
}

// commitBulk commits one transaction of numbered jobs, each a pack. A late one is overtaken by a job that is then consumed.
// The transaction runs on producer, so that f may be alone.
func (f *fixture) commitBulk(producer *fixture, queue string, jobs int, late bool) {
	f.t.Helper()
	tx := producer.begin(pgx.ReadCommitted)
	f.execIn(tx, `SELECT count(braid.enqueue($1, 'k', to_json(n))) FROM generate_series(1, $2) n`, queue, jobs)
	if late {
		f.beginCommit(tx)
		f.enqueue(inQueue(queue, numbered(0, "")))
		wantEqual(f, "the job that overtakes", numbersOf(f.consume(queue, 10)), []int{0})
	}
	f.execIn(tx, `SELECT pg_stat_force_next_flush()`)
	f.must(tx.Commit(f.ctx))
}

func freshAndLate(t *testing.T, test func(f *fixture, late bool)) {
	t.Parallel()
	t.Run("fresh", func(t *testing.T) { test(stillFixture(t), false) })
	t.Run("late", func(t *testing.T) { test(stillFixture(t), true) })
}

func TestLaneFIFOAHugeTransactionIsPlacedInBoundedSteps(t *testing.T) {
	const jobs, mostInAStep = 3000, 500
	freshAndLate(t, func(f *fixture, late bool) {
		f.commitBulk(f, "q", jobs, late)
		f.enqueue(numbered(jobs+1, ""), atPriority(1, numbered(0, "")))
		given := f.placesGiven()
		wantEqual(f, "a more urgent job, which does not wait for the rest", numbersOf(f.claim(1)), []int{0})
		for n := 1; n <= 3; n++ {
			if step := f.placesGiven() - given; step > mostInAStep {
				f.t.Fatalf("one claim gave out %d places", step)
			}
			given = f.placesGiven()
			wantEqual(f, "claimed", numbersOf(f.claim(1)), []int{n})
		}

		// Claims go on beside a step that takes long.
		resume := f.breakpoint("AFTER INSERT ON braid.ranges FOR EACH ROW")
		upkeep := f.spawn(func() error {
			_, err := f.Maintain(f.ctx)
			return err
		})
		f.awaitBlocked(1)
		wantEqual(f, "claimed meanwhile", numbersOf(f.impatient().claim(2)), []int{4, 5})
		resume()
		f.must(upkeep())
		f.wantClaim(counting(6, jobs+1)...)
	})
}

func TestPlacingAHugeTransactionCostsTheSameForEachJob(t *testing.T) {
	freshAndLate(t, func(producer *fixture, late bool) {
		f := producer.alone()
		f.exec(`ANALYZE`) // of empty slots, after which the session keeps its plans
		cost := func(queue string, jobs int) (rows, pages int64) {
			f.commitBulk(producer, queue, jobs, late)
			pages = f.pagesRead(func() {
				rows = f.rowsRead(func() {
					for more := true; more; {
						more = f.placeSome(queue, 50)
					}
				})
			})
			wantEqual(f, "claimed", numbersOf(f.claimFrom(queue, 10_000)), counting(1, jobs))
			return rows * 100 / int64(jobs), pages * 100 / int64(jobs)
		}
		fewRows, fewPages := cost("few", 500)
		manyRows, manyPages := cost("many", 5000)
		f.wantNoDearer("a hundred jobs", manyRows, fewRows)
		f.wantNoDearer("a hundred jobs, in pages", manyPages, fewPages)
	})
}

func TestLaneFIFOOfTwoHugeTransactionsThatAreBothLate(t *testing.T) {
	f := stillFixture(t)
	first, second := f.writing(separatePacks(101, 130)...), f.writing(separatePacks(201, 230)...)
	f.beginCommit(second)
	f.beginCommit(first)
	f.enqueue(separatePacks(1, 20)...)
	f.placeAll("q")
	f.must(first.Commit(f.ctx))
	f.enqueue(numbered(131, ""))
	for range 3 {
		f.placeSome("q", 4)
	}
	f.must(second.Commit(f.ctx))
	f.enqueue(numbered(301, ""))
	for more := true; more; {
		more = f.placeSome("q", 4)
	}

	// The two commits overlap, so their jobs may mingle.
	var early, late []int
	claimed := numbersOf(f.claim(1000))
	for _, n := range claimed[:len(claimed)-1] {
		if n < 200 {
			early = append(early, n)
		} else {
			late = append(late, n)
		}
	}
	wantEqual(f, "the first transaction, and the jobs around it", early, append(counting(1, 20), counting(101, 131)...))
	wantEqual(f, "the second", late, counting(201, 230))
	wantEqual(f, "the last job", claimed[len(claimed)-1], 301)
}

func TestNoBloatALongTransactionOrAnOldSnapshotSlowsNoClaim(t *testing.T) {
	others := stillFixture(t)
	f := others.alone()
	runOne := func() {
		f.enqueue(numbered(1, ""))
		f.complete(f.wantClaim(1)...)
	}
	f.enqueue(separatePacks(1, 500)...) // so that the indexes are as deep as they will be
	f.consume("q", 100)
	claimNone := func() { f.wantClaim() }
	rows, pages, idlePages := f.rowsRead(runOne), f.pagesRead(runOne), f.pagesRead(claimNone)

	others.snapshot(pgx.RepeatableRead)
	others.execIn(others.begin(pgx.ReadCommitted), `CREATE TABLE unrelated ()`)
	others.writing(numbered(0, ""))
	stalled := others.begin(pgx.ReadCommitted)
	others.execIn(stalled, `SELECT count(braid.enqueue('q', 'k')) FROM generate_series(1, 20000)`)
	others.beginCommit(stalled)
	for range 50 {
		f.enqueue(separatePacks(1, 40)...)
		f.consume("q", 100)
	}
	f.wantNoDearer("a job", f.rowsRead(runOne), rows)
	f.wantNoDearer("a job, in pages", f.pagesRead(runOne), pages)
	f.wantNoDearer("an empty claim, in pages", f.pagesRead(claimNone), idlePages)
}

func TestUpkeepAndTheLagQueryReadNoMoreOfALargerBacklog(t *testing.T) {
	f := stillFixture(t).alone()
	costs := func(packs int) map[string]int64 {
		f.enqueue(separatePacks(1, packs)...)
		f.placeAll("q")
		f.exec(`ANALYZE`)
		f.enqueue(numbered(0, ""))
		return map[string]int64{
			"the lag query": f.rowsRead(func() { f.exec(strings.ReplaceAll(lagStatement, "ledger", "q")) }),
			"upkeep":        f.rowsRead(func() { f.maintain() }),
		}
	}
	small := costs(200)
	for what, cost := range costs(4000) {
		f.wantNoDearer(what, cost, small[what])
	}
}

// writeWatcher is a stepCounter that also asks each step, before it commits, whether it has a transaction id.
// A step with none writes no row and no commit record.
type writeWatcher struct {
	stepCounter
	writers journal[string]
}

func (w *writeWatcher) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	queries := data.Batch.QueuedQueries
	last := len(queries) - 1
	if commit := queries[last]; strings.HasSuffix(commit.SQL, "COMMIT") {
		step := queries[last-1].SQL
		data.Batch.QueuedQueries = queries[:last]
		data.Batch.Queue(`SELECT pg_current_xact_id_if_assigned() IS NOT NULL`).QueryRow(func(row pgx.Row) error {
			var wrote bool
			err := row.Scan(&wrote)
			if wrote && !strings.Contains(step, "announce_worker") {
				w.writers.add(step)
			}
			return err
		})
		data.Batch.QueuedQueries = append(data.Batch.QueuedQueries, commit)
	}
	return ctx
}

func TestNoBloatAnIdleWorkerTakesNoTransactionID(t *testing.T) {
	f := stillFixture(t)
	// One commit was overtaken and has ended, one was overtaken and is still open, and one is the newest.
	ended, overtaken, newest := f.writing(numbered(1, "")), f.writing(numbered(2, "")), f.writing(numbered(3, ""))
	f.beginCommit(ended)
	f.beginCommit(overtaken)
	f.enqueue(numbered(0, ""))
	f.consume("q", 10)
	f.must(ended.Commit(f.ctx))
	f.consume("q", 10)
	f.beginCommit(newest)

	watcher := &writeWatcher{stepCounter: stepCounter{function: "braid.tidy"}}
	f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = watcher }).work(
		impl.WorkConfig{Lease: 80 * time.Millisecond, PollInterval: 20 * time.Millisecond}, numberKind.Handle(succeed))
	f.eventually("the worker has made some passes", func() bool {
		f.exec(`SELECT pg_current_xact_id()`) // other transactions come and go
		return watcher.calls.Load() >= 3
	})
	wantEqual(f, "steps that wrote", watcher.writers.all(), nil)

	f.must(overtaken.Commit(f.ctx))
	f.eventually("a claim is seen to write", func() bool { return strings.Contains(fmt.Sprint(watcher.writers.all()), "braid.claim") })
}
