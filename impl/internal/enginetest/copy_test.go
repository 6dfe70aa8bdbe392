package enginetest

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// halfPlaced leaves job 1 running, job 2 placed, job 3 committed after that although stamped before,
// and jobs 4 and 5 not yet looked at. It returns the transaction of each job, by its number.
func (f *fixture) halfPlaced() (xids map[int]int64) {
	f.t.Helper()
	xids = map[int]int64{}
	write := func(n int) pgx.Tx {
		tx := f.writing(numbered(n, ""))
		var xid int64
		f.must(tx.QueryRow(f.ctx, `SELECT pg_current_xact_id()::text::bigint`).Scan(&xid))
		xids[n] = xid
		return tx
	}
	slow := write(3)
	f.beginCommit(slow)
	f.must(write(1).Commit(f.ctx))
	f.must(write(2).Commit(f.ctx))
	f.claim(1)
	f.must(slow.Commit(f.ctx))
	f.must(write(4).Commit(f.ctx))
	f.must(write(5).Commit(f.ctx))
	return xids
}

// shiftXIDs makes the stored transaction ids those of another server, whose ids ran ahead by this much.
func (f *fixture) shiftXIDs(by int64) {
	f.t.Helper()
	f.exec(`UPDATE braid.arrivals SET xid = (xid::text::bigint + $1)::text::xid8`, by)
	f.exec(`UPDATE braid.bookmarks SET server_start = server_start - interval '1 day',
		open_xids = ARRAY(SELECT greatest(x::text::bigint + $1, 0)::text::xid8 FROM unnest(open_xids) x)`, by)
}

func TestLaneFIFOInACopyWhoseTransactionIDsMeanNothing(t *testing.T) {
	t.Parallel()
	for name, shift := range map[string]func(stored map[int]int64, running int64) int64{
		"in the past":                      func(stored map[int]int64, _ int64) int64 { return 10 - stored[3] },
		"in the future":                    func(map[int]int64, int64) int64 { return 5 << 32 },
		"a slow commit's is a running one": func(stored map[int]int64, running int64) int64 { return running - stored[3] },
		"a placed job's is a running one":  func(stored map[int]int64, running int64) int64 { return running - stored[2] },
		"a waiting job's is a running one": func(stored map[int]int64, running int64) int64 { return running - stored[4] },
	} {
		t.Run(name, func(t *testing.T) {
			f := stillFixture(t)
			for _, runningCommitsFirst := range []bool{false, true} {
				f.exec(`TRUNCATE braid.arrivals, braid.bookmarks`) // all are placed, and shifted already
				stored := f.halfPlaced()
				running := f.writing(numbered(7, ""))
				var xid int64
				f.must(running.QueryRow(f.ctx, `SELECT pg_current_xact_id()::text::bigint`).Scan(&xid))
				f.shiftXIDs(shift(stored, xid))
				f.enqueue(numbered(6, ""))
				wantEqual(f, "ready", queryAll[int](f, `SELECT args::text::integer FROM braid.jobs WHERE state = 'ready' ORDER BY lane_seq`), counting(2, 6))
				counts, err := f.Counts(f.ctx, "q")
				f.must(err)
				wantEqual(f, "their count", counts[impl.StateReady], 5)
				if runningCommitsFirst {
					f.must(running.Commit(f.ctx))
					f.wantClaim(counting(2, 7)...)
					continue
				}
				f.beginCommit(running)
				f.wantClaim(counting(2, 6)...)
				f.must(running.Commit(f.ctx))
				f.wantClaim(7)
			}
		})
	}
}

func TestOneOutcomeARestoredRowIsNotStampedAgain(t *testing.T) {
	f := stillFixture(t)
	f.halfPlaced()
	const arrivals = `SELECT a::text FROM braid.arrivals a ORDER BY 1`
	before := queryAll[string](f, arrivals)

	// The session has enqueued before, and loads the rows with the trigger in place, as a restore of data alone does.
	restorer := f.alone()
	restorer.exec(`SELECT braid.enqueue('other', 'k')`)
	restorer.exec(`DELETE FROM braid.arrivals a WHERE a::text <> ALL ($1)`, before)
	for _, role := range []string{"origin", "replica"} {
		restorer.exec(`SET session_replication_role = ` + role + `;
			CREATE TEMPORARY TABLE dump ON COMMIT DROP AS SELECT * FROM braid.packs WHERE queue = 'q';
			TRUNCATE braid.packs;
			INSERT INTO braid.packs SELECT * FROM dump ORDER BY id DESC`)
		wantEqual(f, "arrivals", queryAll[string](f, arrivals), before)
	}
	f.wantCounts(map[impl.State]int64{impl.StateReady: 4, impl.StateRunning: 1})
	f.wantClaim(2, 3, 4, 5)
}

// The copy's sequences are in working order, and only their origin shows that they are stale.
func TestNoLossTheFirstWriteToACopyRepairsItsSequences(t *testing.T) {
	f := stillFixture(t)
	due := f.enqueue(delayedBy(keptFor, numbered(6, "")))[0].ID
	for name, write := range map[string]func(*fixture){
		"Enqueue":   func(f *fixture) { f.enqueue(numbered(6, "")) },
		"EnqueueTx": func(f *fixture) { f.must(f.writing(numbered(6, "")).Commit(f.ctx)) },
		"a batch":   func(f *fixture) { f.enqueue(numbered(6, ""), inQueue("other", numbered(0, ""))) },
		"SQL": func(f *fixture) {
			f.exec(`BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT braid.enqueue('q', 'k', '6'); COMMIT`)
		},
		"Retry": func(f *fixture) { f.must(f.Retry(f.ctx, due)) },
	} {
		f.halfPlaced()
		f.exec(`SELECT setval('braid.pack_ids', 100), setval('braid.stamps', 1), setval('braid.origin', 1)`)
		write(f.reconnect(nil))
		wantEqual(f, "claimed after "+name, numbersOf(f.claim(10)), counting(2, 6))
		wantEqual(f, "repeated ids after "+name, queryAll[int64](f, `SELECT id FROM braid.jobs GROUP BY id HAVING count(*) > 1`), nil)
	}
}

func TestKeyOrderInACopyWhoseLongestLaneIsNotItsNewest(t *testing.T) {
	f := stillFixture(t)
	for _, queue := range []string{"long", "long", "short"} {
		f.enqueue(inQueue(queue, numbered(0, "")))
	}
	f.placeAll("long")
	f.placeAll("short")
	f.exec(`SELECT setval('braid.stamps', 1); SELECT braid.repair_sequences()`)
	wantEqual(f, "places that are ordered after the next", queryOne[int](f,
		`SELECT count(*) FROM braid.ranges WHERE place_order > pg_sequence_last_value('braid.stamps')`), 0)
}
