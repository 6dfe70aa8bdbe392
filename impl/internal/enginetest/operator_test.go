package enginetest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// The operator's two statements, which must work exactly as written.
const (
	setWidthStatement = `INSERT INTO braid.queue_meta (queue, enqueue_shards) VALUES ('ledger', 8)
ON CONFLICT (queue) DO UPDATE SET enqueue_shards = EXCLUDED.enqueue_shards;`

	lagStatement = `SELECT priority, enqueue_shard, enqueues.next_seq, claims.claim_seq,
       enqueues.next_seq - claims.claim_seq AS lag
FROM braid.queue_claim_heads AS claims
JOIN braid.queue_enqueue_heads AS enqueues USING (queue, priority, enqueue_shard)
WHERE queue = 'ledger' ORDER BY priority, enqueue_shard;`
)

// laneLag is a row of lagStatement.
type laneLag struct {
	Priority, Shard        int
	NextSeq, ClaimSeq, Lag int64
}

func (f *fixture) operatorLanes(queue string) (rows []laneLag) {
	f.t.Helper()
	lanes, err := f.Lanes(f.ctx, queue)
	f.must(err)
	for _, l := range lanes {
		rows = append(rows, laneLag{l.Priority, l.Shard, l.NextSeq, l.ClaimSeq, l.Lag})
	}
	return rows
}

func TestTheOperatorsStatementsWorkAsWritten(t *testing.T) {
	f := stillFixture(t)
	wantLags := func(want ...laneLag) {
		t.Helper()
		rows, _ := f.pool.Query(f.ctx, lagStatement)
		got, err := pgx.CollectRows(rows, pgx.RowToStructByPos[laneLag])
		f.must(err)
		wantEqual(f, "the statement's rows", got, want)
		wantEqual(f, "Lanes", f.operatorLanes("ledger"), want)
	}
	onFive, onSeven := inQueue("ledger", numbered(1, keyOn(5, 8))), inQueue("ledger", atPriority(1, numbered(1, keyOn(7, 8))))

	f.exec(setWidthStatement)
	wantLags()
	f.must(f.SetShards(f.ctx, "ledger", 2))
	f.exec(setWidthStatement)
	f.enqueue(onFive, onFive, onFive, onSeven, numbered(1, ""))
	wantLags(laneLag{1, 7, 2, 1, 1}, laneLag{2, 5, 4, 1, 3})

	f.complete(f.claimFrom("ledger", 2)...)
	wantLags(laneLag{1, 7, 2, 2, 0}, laneLag{2, 5, 4, 2, 2})

	// A commit that fails takes no places.
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, onFive, onFive)
	f.beginCommit(tx)
	f.must(tx.Rollback(f.ctx))
	f.consume("ledger", 10)
	wantLags(laneLag{1, 7, 2, 2, 0}, laneLag{2, 5, 4, 4, 0})

	f.turnRing()
	wantEqual(f, "entries left", queryOne[int](f, `SELECT count(*) FROM braid.ready_entries WHERE queue = 'ledger'`), 0)
	wantLags(laneLag{1, 7, 2, 2, 0}, laneLag{2, 5, 4, 4, 0})

	f.enqueue(onFive)
	wantLags(laneLag{1, 7, 2, 2, 0}, laneLag{2, 5, 5, 4, 1})
}

var everyState = []impl.State{
	impl.StateRunning, impl.StateWaiting, impl.StateCompleted, impl.StateDead,
	impl.StateBlocked, impl.StateCancelled, impl.StateReady, impl.StateScheduled,
}

// oneInEachState fills a strict queue "q" with a job for each of everyState, numbered from 0 in that
// order. It returns their ids, the running job and the waiting job's token.
func (f *fixture) oneInEachState() (ids map[impl.State]int64, running *impl.RawJob, token string) {
	f.t.Helper()
	f.setStrict(true)
	results := f.enqueue(numbered(0, "a"), numbered(1, "b"), numbered(2, "c"), numbered(3, "d"), numbered(4, "a"))
	jobs := f.wantClaim(0, 1, 2, 3)
	results = append(results, f.enqueue(numbered(5, "e"), numbered(6, "f"), delayedBy(time.Hour, numbered(7, "g")))...)
	ids = map[impl.State]int64{}
	for i, state := range everyState {
		ids[state] = results[i].ID
	}

	token, err := f.Callback(f.ctx, jobs[1].Lease)
	f.must(err)
	f.must(f.Fail(f.ctx, jobs[1].Lease, impl.Wait(time.Hour)))
	f.complete(jobs[2])
	f.must(f.Fail(f.ctx, jobs[3].Lease, impl.Permanent(errors.New("no"))))
	f.must(f.Cancel(f.ctx, ids[impl.StateCancelled]))
	return ids, jobs[0], token
}

func TestTheJobsViewAndCountsShowEveryState(t *testing.T) {
	f := stillFixture(t)
	ids, running, _ := f.oneInEachState()
	counts := map[impl.State]int64{}
	for state, id := range ids {
		f.wantState(id, state)
		wantEqual(f, "id in the view", queryOne[int64](f, `SELECT id FROM braid.jobs WHERE state = $1`, state), id)
		counts[state] = 1
	}
	f.wantCounts(counts)
	wantEqual(f, "the view", queryAll[string](f, `
		SELECT concat_ws(' ', queue, kind, args, priority, ordering_key, coalesce(enqueue_shard::text, '-'), state, attempt)
		FROM braid.jobs ORDER BY id`), []string{
		"q k 0 2 a 0 running 1",
		"q k 1 2 b 0 waiting 1",
		"q k 2 2 c 0 completed 1",
		"q k 3 2 d - dead 1",
		"q k 4 2 a 0 blocked 0",
		"q k 5 2 e 0 cancelled 0",
		"q k 6 2 f 0 ready 0",
		"q k 7 2 g - scheduled 0",
	})

	// Both packs are carried to another slot, and nothing is listed or counted twice.
	f.turnRing(running)
	f.wantCounts(counts)
	wantEqual(f, "rows", queryOne[int](f, `SELECT count(*) FROM braid.jobs WHERE queue = 'q'`), len(ids))
}

func TestCountsAreExactAcrossRollbacksAndRetries(t *testing.T) {
	f := stillFixture(t)
	f.loadFourShards(10)
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, numberedRange(1, 5, keyOn(0, 4))...)
	f.beginCommit(tx)
	f.must(tx.Rollback(f.ctx))
	last := f.enqueue(numberedRange(11, 13, keyOn(0, 4))...)
	f.must(f.Cancel(f.ctx, last[1].ID))
	f.wantCounts(map[impl.State]int64{impl.StateReady: 42, impl.StateCancelled: 1})

	jobs := f.claim(20)
	f.complete(jobs[:12]...)
	f.must(f.Fail(f.ctx, jobs[12].Lease, errors.New("again")))
	f.wantCounts(map[impl.State]int64{
		impl.StateReady: 22, impl.StateRunning: 7, impl.StateCompleted: 12, impl.StateScheduled: 1, impl.StateCancelled: 1,
	})
	f.expireLeases()
	f.must(f.Retry(f.ctx, jobs[12].ID))
	f.wantCounts(map[impl.State]int64{impl.StateReady: 30, impl.StateCompleted: 12, impl.StateCancelled: 1})
	wantEqual(f, "rows of the view", queryOne[int](f, `SELECT count(*) FROM braid.jobs`), 43)
}

func TestAnOperatorNeedsOnlyGrantsOnThePublicRelations(t *testing.T) {
	f := stillFixture(t)
	f.oneInEachState()
	views := []string{"jobs", "queue_enqueue_heads", "queue_claim_heads", "ready_entries", "lease_claims", "done_entries"}
	operator := f.asNewRole(`GRANT USAGE ON SCHEMA braid TO %[1]s; GRANT SELECT, INSERT, UPDATE ON braid.queue_meta TO %[1]s;
		GRANT SELECT ON braid.` + strings.Join(views, ", braid.") + ` TO %[1]s`)
	operator.exec(setWidthStatement)
	operator.exec(setWidthStatement)
	for _, view := range views {
		query := `SELECT string_agg(v::text, ' ' ORDER BY v::text) FROM braid.` + view + ` v`
		wantEqual(f, view, queryOne[string](operator, query), queryOne[string](f, query))
	}
	wantEqual(f, "done entries whose job is that of their entry", queryOne[int](operator, `SELECT count(*)
		FROM braid.done_entries JOIN braid.ready_entries USING (slot, queue, priority, enqueue_shard, lane_seq, job_id)`), 5)
}
