package enginetest

import (
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// repeatableByDefault is a client of a database whose default isolation level is not the one that Braid needs.
func (f *fixture) repeatableByDefault() *fixture {
	return f.reconnect(func(c *pgxpool.Config) {
		c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "repeatable read"
	})
}

func TestOneOutcomeTheCursorIsReadAfterTheLanesLock(t *testing.T) {
	f := stillFixture(t).repeatableByDefault()
	f.enqueue(atPriority(1, numbered(1, "")), numbered(2, ""), numbered(3, ""), numbered(4, ""))
	f.placeAll("q")
	// The slow claim has listed both lanes, and stops in the first while the second is claimed.
	resume := f.breakpoint("AFTER INSERT ON braid.receipts FOR EACH ROW")
	slow := f.spawnClaim(10)
	f.awaitBlocked(1)
	wantEqual(f, "the quick claim", numbersOf(f.impatient().claim(2)), []int{2, 3})
	resume()
	wantEqual(f, "the slow claim", numbersOf(slow()), []int{1, 4})
}

func TestLaneFIFOTheCursorIsInsideTheSnapshot(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(1, 5, "")...)
	f.claim(2)
	backup := f.snapshot(pgx.RepeatableRead)
	f.enqueue(numberedRange(6, 9, "")...)
	f.wantClaim(counting(3, 9)...)

	var claimSeq, nextSeq int
	f.must(backup.QueryRow(f.ctx, `SELECT claim_seq, next_seq FROM braid.queue_claim_heads, braid.queue_enqueue_heads`).Scan(&claimSeq, &nextSeq))
	wantEqual(f, "the heads that a backup would hold", []int{claimSeq, nextSeq}, []int{3, 6})
}

func TestNoLossWhenAClaimIsRolledBack(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(1, 3, "")...)
	f.breakpoint("AFTER INSERT ON braid.receipts FOR EACH ROW")
	wait := f.spawn(func() error {
		_, err := f.Claim(f.ctx, "q", impl.ClaimOptions{Max: 2})
		return err
	})
	f.awaitBlocked(1)
	f.exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND cardinality(pg_blocking_pids(pid)) > 0`)
	f.wantCode(wait(), "57014")
	wantEqual(f, "attempt", f.wantClaim(1, 2, 3)[0].Attempt, 1)
}

func TestLaneFIFOAcrossASequenceThatJumps(t *testing.T) {
	f := stillFixture(t)
	for n := 1; n <= 3; n++ {
		f.enqueue(numbered(n, ""))
		f.exec(`SELECT nextval('braid.stamps'), nextval('braid.pack_ids') FROM generate_series(1, 32)`) // as after a crash
	}
	jobs := f.wantClaim(1, 2, 3)
	wantEqual(f, "the last place", jobs[2].LaneSeq, 3)
	f.wantDrained(1)
	f.complete(jobs[0], jobs[2])
	wantEqual(f, "rescued", f.expireLeases(), []int64{jobs[1].ID})
}

// Schema 1 left gaps between places, which a backlog keeps through the upgrade.
func TestLaneFIFOAcrossGapsBetweenPlaces(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(separatePacks(1, 3)...)
	f.placeAll("q")
	f.exec(`UPDATE braid.ranges SET first_seq = first_seq * 33, last_seq = last_seq * 33`)
	f.enqueue(numbered(4, ""))
	f.wantCounts(map[impl.State]int64{impl.StateReady: 4})
	jobs := f.wantClaim(1, 2, 3, 4)
	wantEqual(f, "the last place", jobs[3].LaneSeq, 100)
	f.wantDrained(1)
	f.complete(jobs[0], jobs[2], jobs[3])
	f.wantCounts(map[impl.State]int64{impl.StateRunning: 1, impl.StateCompleted: 3})
	wantEqual(f, "rescued from a receipt that spans gaps", f.expireLeases(), []int64{jobs[1].ID})
}

func TestSafePruneKeepsTheCursor(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(1, 3, "")...)
	f.consume("q", 10)
	f.turnRing()
	wantEqual(f, "receipts", queryOne[int](f, `SELECT count(*) FROM braid.lease_claims`), 0)
	f.wantDrained(1)

	// The newest receipt is pruned, and an older one is carried along with its job.
	f.enqueue(numbered(4, ""))
	long := f.wantClaim(4)[0]
	f.enqueue(numbered(5, ""))
	f.consume("q", 10)
	f.turnRing(long)
	f.enqueue(numbered(6, ""))
	wantEqual(f, "place", f.wantClaim(6)[0].LaneSeq, 6)
	f.complete(long)
}

func TestNoLossOnACopyThatCameWithoutSequences(t *testing.T) {
	const eachSequence = `SELECT c.oid::regclass::text FROM pg_class c WHERE c.relkind = 'S' AND c.relnamespace = 'braid'::regnamespace`
	t.Parallel()
	for name, lose := range map[string]func(*fixture, string){
		"restarted": func(f *fixture, sequence string) { f.exec(`ALTER SEQUENCE ` + sequence + ` RESTART`) },
		"left as they were in another cluster": func(f *fixture, sequence string) {
			f.exec(`SELECT setval($1::text::regclass, CASE $1 WHEN 'braid.pack_ids' THEN 100 WHEN 'braid.ring' THEN 0 ELSE 1 END)`, sequence)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := stillFixture(t)
			key := keyOn(1, 2)
			f.enqueue(numberedRange(1, 150, key)...)
			f.enqueue(numbered(151, key))
			f.complete(f.claim(120)...)
			f.enqueue(numbered(152, key)) // which has no place yet
			for _, sequence := range queryAll[string](f, eachSequence) {
				lose(f, sequence)
			}

			f = f.reconnect(nil)
			f.enqueue(numbered(153, key))
			f.setWidth(2)
			f.enqueue(numbered(154, key))
			f.wantClaim(counting(121, 154)...)
			wantEqual(f, "distinct ids", queryOne[int](f, `SELECT count(DISTINCT id) FROM braid.jobs`), 154)
		})
	}
}

func TestLaneFIFOUnderConcurrentProducersAndClaimers(t *testing.T) {
	const producers, calls = 4, 25
	t.Parallel()
	f := newFixture(t).repeatableByDefault().impatient()
	f.must(f.SetKeepFinished(f.ctx, 0))
	var waits []func() error
	for p := range producers {
		producer := f.another()
		waits = append(waits, f.spawn(func() (err error) {
			for n := 0; n < calls && err == nil; n++ {
				jobs := numberedRange(2*n+1, 2*n+2, keyOn(p, producers))
				if n%2 == 0 {
					_, err = producer.Enqueue(f.ctx, jobs...)
					continue
				}
				err = pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error {
					_, err := producer.EnqueueTx(f.ctx, tx, jobs...)
					return err
				})
			}
			return err
		}))
	}

	var (
		mu      sync.Mutex
		claimed []*impl.RawJob
	)
	keep := func(jobs []*impl.RawJob) (more bool) {
		mu.Lock()
		defer mu.Unlock()
		claimed = append(claimed, jobs...)
		return len(claimed) < 2*producers*calls
	}
	for range 3 {
		waits = append(waits, f.spawn(func() error {
			for {
				jobs, err := f.Claim(f.ctx, "q", impl.ClaimOptions{Max: 3, Lease: patience})
				for i := 0; i < len(jobs) && err == nil; i++ {
					err = f.Complete(f.ctx, jobs[i].Lease)
				}
				if len(jobs) == 0 && err == nil {
					_, err = f.Maintain(f.ctx)
				}
				if err != nil || !keep(jobs) {
					return err
				}
			}
		}))
	}
	for _, wait := range waits {
		f.must(wait())
	}
	slices.SortFunc(claimed, func(a, b *impl.RawJob) int { return int(a.LaneSeq - b.LaneSeq) })
	f.wantKeyOrder(claimed, 2*producers*calls)
	f.wantDrained(1)
}
