package enginetest

import (
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// versionsRead is the cost of some calls, as the row versions that they met in each table outside the ring, live or dead.
// Nothing but f, which is alone, may have read the schema.
func (f *fixture) versionsRead(calls func()) map[string]int64 {
	f.t.Helper()
	costs := map[string]int64{}
	add := func(sign int64) {
		f.exec(`SELECT pg_stat_force_next_flush()`)
		for table, read := range queryOne[map[string]int64](f, `
			SELECT jsonb_object_agg(t.relname, t.seq_tup_read + (SELECT sum(i.idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid))
			FROM pg_stat_user_tables t WHERE t.schemaname = 'braid' AND pg_partition_root(t.relid) IS NULL`) {
			costs[table] += sign * read
		}
	}
	add(-1)
	calls()
	add(1)
	return costs
}

func (f *fixture) completeInTx(job *impl.RawJob) {
	f.t.Helper()
	f.must(pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { return f.CompleteTx(f.ctx, tx, job.Lease) }))
}

// A report or a backup holds a snapshot open, which keeps every version of every row.
// Later jobs must not read what the earlier ones left.
func TestAJobCostsNoMoreBehindAnOldSnapshot(t *testing.T) {
	t.Parallel()
	const sample = 5
	between := 40
	if soaking() {
		between = 2000
	}
	line := func(f *fixture) { f.enqueue(numberedRange(1, between+4*sample, "a")...) }
	runOne := func(f *fixture, key string) {
		f.enqueue(numbered(1, key))
		f.complete(f.wantClaim(1)...)
	}
	for name, c := range map[string]struct {
		prepare func(*fixture)
		round   func(f *fixture, n int)
	}{
		"a key with a long line": {line, func(f *fixture, n int) { f.complete(f.wantClaim(n)...) }},
		"a key with no line":     {nil, func(f *fixture, _ int) { runOne(f, "a") }},
		"many keys":              {nil, func(f *fixture, n int) { runOne(f, strconv.Itoa(n)) }},
		"a line that comes and goes, beside a stuck one": {
			func(f *fixture) {
				f.enqueue(numberedRange(1, 2, "stuck")...)
				f.kill(f.wantClaim(1)[0])
			},
			func(f *fixture, _ int) {
				f.enqueue(numberedRange(1, 2, "a")...)
				wantEqual(f, "jobs", numbersOf(f.consume("q", 2)), []int{1, 2})
			},
		},
		"releases that a claim applies": {line, func(f *fixture, n int) { f.completeInTx(f.wantClaim(n)[0]) }},
		"releases that upkeep applies": {line, func(f *fixture, n int) {
			f.completeInTx(f.wantClaim(n)[0])
			f.maintain()
		}},
		"a queue that is strict now and then": {nil, func(f *fixture, _ int) {
			f.setStrict(true)
			runOne(f, "a")
			f.setStrict(false)
			runOne(f, "a")
		}},
		"a rate limit": {
			func(f *fixture) {
				f.setQueue(func(s *impl.QueueSettings) { s.Strict, s.RateLimit = false, 1e6 })
				f.exec(`CREATE INDEX ON braid.rate_buckets (tokens)`) // or the versions within a page would count as one
			},
			func(f *fixture, _ int) { runOne(f, "") },
		},
		"callbacks": {func(f *fixture) { f.setStrict(false) }, func(f *fixture, _ int) {
			f.enqueue(numbered(1, ""))
			job := f.wantClaim(1)[0]
			f.token(job)
			f.complete(job)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			shared := stillFixture(t)
			// With a transaction id it also stays open in every later snapshot.
			shared.execIn(shared.begin(pgx.RepeatableRead), `SELECT pg_current_xact_id()`)
			f := shared.alone()
			f.setStrict(true)
			if c.prepare != nil {
				c.prepare(f)
			}
			n := 0
			cost := func(rounds int) map[string]int64 {
				return f.versionsRead(func() {
					for range rounds {
						n++
						c.round(f, n)
					}
				})
			}
			cost(sample)
			early := cost(sample)
			cost(between)
			for table, late := range cost(sample) {
				if late > early[table]+int64(sample*between/2) {
					t.Errorf("%d rounds read %d versions in %s, against %d before", sample, late, table, early[table])
				}
			}
		})
	}
}
