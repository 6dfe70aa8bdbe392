package enginetest

import (
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

func TestKeyOrderThroughChangesOfWidthWithAStaleProducer(t *testing.T) {
	t.Parallel()
	for _, strict := range []bool{false, true} {
		t.Run(fmt.Sprint("strict ", strict), func(t *testing.T) {
			f := stillFixture(t)
			f.setQueue(func(s *impl.QueueSettings) { s.Width, s.Strict = 4, strict })
			// These transactions route now, and commit when the width is something else.
			first, second := f.begin(pgx.ReadCommitted), f.begin(pgx.RepeatableRead)
			f.enqueueTx(first, acrossKeys(301, 400, 100)...)
			f.enqueueTx(second, acrossKeys(601, 700, 100)...)

			f.enqueue(acrossKeys(1, 200, 100)...)
			f.setWidth(32)
			f.enqueue(acrossKeys(201, 300, 100)...)
			f.must(first.Commit(f.ctx))
			claimed := f.claim(30)
			f.complete(claimed...)
			f.enqueue(acrossKeys(401, 500, 100)...)
			f.exec(`UPDATE braid.queue_meta SET enqueue_shards = 8`)
			f.enqueue(acrossKeys(501, 600, 100)...)
			f.must(second.Commit(f.ctx))
			f.enqueue(acrossKeys(701, 800, 100)...)

			wantEqual(f, "widths in use", queryAll[int](f, `SELECT DISTINCT width FROM braid.packs WHERE width > 0 ORDER BY 1`), []int{4, 8, 32})
			f.wantKeyOrder(append(claimed, f.consume("q", 37)...), 800)
			f.wantDrained(32)
		})
	}
}

func TestKeyOrderOfOneTransactionThatSpansChangesOfWidth(t *testing.T) {
	f := stillFixture(t)
	tx := f.begin(pgx.ReadCommitted)
	// The shards fall, so that the order of the lanes is the opposite of the order of the calls.
	for n, width := range []int{64, 32, 8, 64, 1} {
		f.setWidth(width)
		f.enqueueTx(tx, numbered(n, keyOn(63, 64)))
	}
	f.must(tx.Commit(f.ctx))
	f.wantClaim(0, 1, 2, 3, 4)
}

func TestKeyOrderHoldsOnlyShardsThatCanShareAKey(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(2)
	f.enqueue(numbered(1, keyOn(3, 4)))
	f.setWidth(4)
	f.enqueue(numbered(2, keyOn(3, 4)), numbered(3, keyOn(2, 4)), atPriority(3, numbered(4, keyOn(3, 4))), atPriority(4, numbered(5, "")))
	f.placeAll("q")

	// Until the claim of job 1 commits, it might be rolled back.
	resume := f.breakpoint("AFTER INSERT ON braid.receipts FOR EACH ROW")
	slow := f.spawnClaim(1)
	f.awaitBlocked(1)
	f.impatient().wantClaim(3, 4, 5)
	resume()
	wantEqual(f, "the slow claim", numbersOf(slow()), []int{1})
	f.wantClaim(2)
}

func TestKeyOrderIsNotHeldByAnEntryThatHasEndedOrWasRescued(t *testing.T) {
	f := stillFixture(t)
	key := keyOn(1, 2)
	f.enqueue(numbered(1, key))
	f.wantClaim(1)
	f.expireLeases()
	f.must(f.Cancel(f.ctx, f.enqueue(numbered(2, key))[0].ID))
	f.must(f.Move(f.ctx, f.enqueue(numbered(3, key))[0].ID, "to"))
	f.setWidth(2)
	f.enqueue(numbered(4, key))
	f.placeAll("q")

	resume := f.breakpoint("AFTER INSERT ON braid.receipts FOR EACH ROW")
	slow := f.spawnClaim(1)
	f.awaitBlocked(1)
	f.impatient().wantClaim(4)
	resume()
	wantEqual(f, "the slow claim", numbersOf(slow()), []int{1})
}

func TestKeyOrderOutlastsAPrune(t *testing.T) {
	f := stillFixture(t)
	key := keyOn(63, 64)
	// The lanes' heads are of one age, so that only the barrier puts the higher shard first.
	for round := range 2 {
		for i, width := range []int{64, 8} {
			f.setWidth(width)
			f.enqueue(numbered(2*round+i, key))
		}
		f.turnRing()
	}
	f.wantClaim(0, 1, 2, 3)
}

func TestStrictKeysAndKeyOrderUnderLoadWhileTheWidthChanges(t *testing.T) {
	const keys, rounds = 12, 16
	t.Parallel()
	f := newFixture(t).impatient()
	f.setStrict(true)
	f.must(f.SetKeepFinished(f.ctx, 0))
	var (
		mu      sync.Mutex
		ran     []*impl.RawJob
		running = map[string]bool{}
	)
	mark := func(job *impl.RawJob, starts bool) error {
		mu.Lock()
		defer mu.Unlock()
		if starts && running[job.Key] {
			return fmt.Errorf("key %q has two jobs under way", job.Key)
		}
		if running[job.Key] = starts; starts {
			ran = append(ran, job)
		}
		return nil
	}
	finished := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(ran) >= keys*rounds
	}
	step := func(inTx bool) error {
		jobs, err := f.Claim(f.ctx, "q", impl.ClaimOptions{Max: 4, Lease: patience})
		if len(jobs) == 0 && err == nil {
			_, err = f.Maintain(f.ctx)
		}
		for i := 0; i < len(jobs) && err == nil; i++ {
			err = mark(jobs[i], true)
		}
		for i := 0; i < len(jobs) && err == nil; i++ {
			if err = mark(jobs[i], false); err != nil {
				break
			}
			if inTx {
				err = pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { return f.CompleteTx(f.ctx, tx, jobs[i].Lease) })
			} else {
				err = f.Complete(f.ctx, jobs[i].Lease)
			}
		}
		return err
	}
	var waits []func() error
	for worker := range 3 {
		waits = append(waits, f.spawn(func() (err error) {
			for err == nil && !finished() {
				err = step(worker == 0)
			}
			return err
		}))
	}
	for round := range rounds {
		f.setWidth([]int{4, 7, 2, 12, 1}[round%5])
		f.enqueue(acrossKeys(1+round*keys, (round+1)*keys, keys)...)
	}
	for _, wait := range waits {
		f.must(wait())
	}
	f.wantKeyOrder(ran, keys*rounds)
}
