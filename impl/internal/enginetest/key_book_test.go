package enginetest

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

func (f *fixture) filedKeys() int { return queryOne[int](f, `SELECT count(*) FROM braid.filed_keys`) }

func TestOrdinaryStrictJobsWriteNoRowForTheirKeys(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(acrossKeys(1, 1500, 500)...)
	running := f.claim(200)
	for len(running) > 0 {
		next := f.claim(200)
		f.complete(running...)
		running = next
	}
	f.wantCounts(map[impl.State]int64{impl.StateCompleted: 1500})
	wantEqual(f, "filed keys", f.filedKeys(), 0)
}

// Many jobs run for long, while others come and go one at a time.
func TestStrictKeysHoldOnceSmallStepsHaveFiledThem(t *testing.T) {
	const keys = 200
	f := strictFixture(t)
	f.enqueue(acrossKeys(1, keys, keys)...)
	running := f.claim(keys)
	for _, job := range running[:30] {
		f.complete(job)
	}
	wantEqual(f, "listed keys", queryOne[int](f, `SELECT cardinality(jobs) FROM braid.key_books`), 0)

	f.enqueue(acrossKeys(keys+1, 2*keys, keys)...)
	f.complete(f.wantClaim(counting(keys+1, keys+30)...)...)
	f.wantClaim()
	f.complete(running[30:]...)
	wantEqual(f, "the rest", numbersOf(f.consume("q", keys)), counting(keys+31, 2*keys))
	wantEqual(f, "keys held", queryOne[int](f, `SELECT held FROM braid.key_books`), 0)
}

// It runs alone, since any transaction in the cluster holds the row back.
func TestAFreeKeysRowGoesWhenNoSnapshotKeepsWhatItCovers(t *testing.T) {
	f := newFixture(t)
	f.setStrict(true)
	old := f.snapshot(pgx.RepeatableRead)
	f.enqueue(numberedRange(1, 2, "a")...)
	f.wantOneByOne(1, 2)
	f.maintain()
	wantEqual(f, "rows behind the snapshot", f.filedKeys(), 1)
	f.must(old.Rollback(f.ctx))
	f.eventually("the row is gone", func() bool {
		f.maintain()
		return f.filedKeys() == 0
	})
}

func TestNoLossWhenReleasesCommitOutOfOrder(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(acrossKeys(1, 6, 3)...)
	holders := f.wantClaim(1, 2, 3)
	slow, idle := f.begin(pgx.ReadCommitted), f.begin(pgx.ReadCommitted)
	f.must(f.CompleteTx(f.ctx, slow, holders[0].Lease))
	f.execIn(idle, `SELECT pg_current_xact_id()`)
	f.completeInTx(holders[1])
	f.wantClaim(5)

	f.must(slow.Commit(f.ctx))
	f.wantClaim(4)
	f.must(f.CompleteTx(f.ctx, idle, holders[2].Lease))
	f.must(idle.Commit(f.ctx))
	f.wantClaim(6)
}

// The database was copied from a cluster whose transaction ids were far ahead, or far behind, and without its sequences.
func TestNoLossOfKeysInACopy(t *testing.T) {
	t.Parallel()
	for _, xid := range []int64{3, 1 << 40} {
		t.Run(fmt.Sprint(xid), func(t *testing.T) {
			f := strictFixture(t)
			f.enqueue(acrossKeys(1, 4, 2)...)
			f.complete(f.wantClaim(1, 2)...)
			holders := f.wantClaim(3, 4)
			f.completeInTx(holders[0])
			f.exec(fmt.Sprintf(`UPDATE braid.key_releases SET xid = '%[1]d';
				UPDATE braid.key_books SET server_start = '2000-01-01', next_xid = '%[1]d';
				UPDATE braid.filed_keys SET line_after = line_after + 1000000`, xid))

			f.enqueue(acrossKeys(5, 6, 2)...)
			f.complete(f.wantClaim(5)...)
			f.completeInTx(holders[1])
			f.complete(f.wantClaim(6)...)

			f.exec(fmt.Sprintf(`UPDATE braid.filed_keys SET freed_by = '%d'`, xid))
			f.maintain()
			wantEqual(f, "free keys' rows", f.filedKeys(), 0)
		})
	}
}
