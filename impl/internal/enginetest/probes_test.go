package enginetest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/impl/internal/pack"
)

// The defaults of a claim's lease and of keep_finished.
const (
	leaseLength = 30 * time.Second
	keptFor     = 30 * time.Second
)

var isolationLevels = []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}

// atEachLevel runs a test once for each isolation level, with a database of its own.
func atEachLevel(t *testing.T, test func(*fixture, pgx.TxIsoLevel)) {
	t.Parallel()
	for _, level := range isolationLevels {
		t.Run(string(level), func(t *testing.T) {
			t.Parallel()
			test(newFixture(t), level)
		})
	}
}

// stillFixture is the start of a parallel test in which time passes only when it says so.
func stillFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	return f
}

// breakpoint stops the first transaction that fires a trigger, with all its locks held, until resume.
// The event is a part of CREATE TRIGGER, such as "AFTER INSERT ON braid.ranges FOR EACH ROW".
func (f *fixture) breakpoint(event string) (resume func()) {
	f.t.Helper()
	n := queryOne[int64](f, `SELECT pg_current_xact_id()::text::bigint`)
	f.exec(fmt.Sprintf(`CREATE SEQUENCE public.hits_%[1]d;
		CREATE FUNCTION public.stop_%[1]d() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
		BEGIN
		  IF nextval('public.hits_%[1]d') = 1 THEN PERFORM pg_advisory_xact_lock_shared(%[1]d); END IF;
		  RETURN NEW;
		END $$;
		CREATE TRIGGER stop_%[1]d %[2]s EXECUTE FUNCTION public.stop_%[1]d()`, n, event))
	holder := f.begin(pgx.ReadCommitted)
	f.execIn(holder, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d)`, n)) // with arguments, its portal would keep a snapshot
	return func() { f.must(holder.Rollback(context.WithoutCancel(f.ctx))) }
}

// snapshot opens a transaction whose snapshot is taken now.
func (f *fixture) snapshot(level pgx.TxIsoLevel) pgx.Tx {
	f.t.Helper()
	tx := f.begin(level)
	f.execIn(tx, `SELECT 1`)
	return tx
}

// beginCommit stamps a transaction's jobs now, which leaves it as it would be in the middle of a slow commit.
func (f *fixture) beginCommit(tx pgx.Tx) {
	f.t.Helper()
	f.execIn(tx, `SET CONSTRAINTS ALL IMMEDIATE`)
}

// prepare leaves a transaction prepared until commit, or else until the test ends.
func (f *fixture) prepare(tx pgx.Tx) (commit func()) {
	f.t.Helper()
	name := `'` + rand.Text() + `'`
	f.execIn(tx, `PREPARE TRANSACTION `+name)
	f.must(tx.Rollback(f.ctx)) // which only frees its connection
	f.t.Cleanup(func() { _, _ = f.pool.Exec(context.WithoutCancel(f.ctx), `ROLLBACK PREPARED `+name) })
	return func() {
		f.t.Helper()
		f.exec(`COMMIT PREPARED ` + name)
	}
}

// placeAll gives every committed job its place, and nothing else.
func (f *fixture) placeAll(queue string) {
	f.t.Helper()
	for more := true; more; {
		more = f.placeSome(queue, 1000)
	}
}

// placeSome is one step of placing, and reports whether there may be more.
func (f *fixture) placeSome(queue string, packs int) (more bool) {
	f.t.Helper()
	f.must(pgx.BeginTxFunc(f.ctx, f.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		f.execIn(tx, `SELECT braid.open_step()`)
		return tx.QueryRow(f.ctx, `SELECT braid.place_queue(braid.queue_id($1), $2)`, queue, packs).Scan(&more)
	}))
	return more
}

// impatient is the same fixture, but a call that waits for a lock held by the test fails instead of hanging.
func (f *fixture) impatient() *fixture {
	ctx, cancel := context.WithTimeout(f.ctx, patience)
	f.t.Cleanup(cancel)
	return &fixture{Client: f.Client, t: f.t, ctx: ctx, pool: f.pool}
}

// alone is a client with a single connection.
func (f *fixture) alone() *fixture {
	return f.reconnect(func(c *pgxpool.Config) { c.MaxConns = 1 })
}

// rowsRead is the cost of some calls, as the rows that they read. Unlike
// a time, it does not depend on the machine. Nothing but f, which is alone, may have been used.
// It counts live rows: how often dead index entries are met depends on what else the server is running.
func (f *fixture) rowsRead(calls func()) int64 {
	f.t.Helper()
	total := func() int64 {
		f.exec(`SELECT pg_stat_force_next_flush()`)
		return queryOne[int64](f, `SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = 'braid')
			+ (SELECT sum(idx_tup_fetch) FROM pg_stat_user_indexes WHERE schemaname = 'braid')`)
	}
	before := total()
	calls()
	return total() - before
}

func (f *fixture) currentSlot() int { return queryOne[int](f, `SELECT braid.current_slot()`) }

// rotate moves writers to another slot, and prunes nothing. The clock must be stopped.
func (f *fixture) rotate() {
	f.t.Helper()
	f.passTime(keptFor)
	wantEqual(f, "rotated", queryOne[bool](f, `SELECT braid.rotate()`), true)
}

// passThrough runs one job of a queue of its own, so that the current slot has something to prune.
func (f *fixture) passThrough() {
	f.t.Helper()
	f.enqueue(impl.NewJob{Queue: "other", Kind: "k"})
	f.complete(f.claimFrom("other", 1)...)
}

// turnRing rotates, and prunes the slot that was current, keeping some leases alive. The clock must be stopped.
func (f *fixture) turnRing(running ...*impl.RawJob) {
	f.t.Helper()
	f.passThrough()
	f.passTime(keptFor)
	for _, job := range running {
		f.must(f.Extend(f.ctx, job.Lease))
	}
	if done := f.maintain(); !done.Rotated || done.Pruned == 0 {
		f.t.Fatalf("the ring did not turn: %+v", done)
	}
}

// expireLeases lets every lease run out, and returns the jobs that were rescued.
func (f *fixture) expireLeases() []int64 {
	f.t.Helper()
	f.passTime(leaseLength)
	rescued, err := f.Rescue(f.ctx)
	f.must(err)
	return rescued
}

func (f *fixture) setWidth(width int) {
	f.t.Helper()
	f.must(f.SetShards(f.ctx, "q", width))
}

func (f *fixture) setStrict(strict bool) {
	f.t.Helper()
	f.setQueue(func(s *impl.QueueSettings) { s.Strict = strict })
}

func (f *fixture) wantCounts(want map[impl.State]int64) {
	f.t.Helper()
	counts, err := f.Counts(f.ctx, "q")
	f.must(err)
	wantEqual(f, "counts", counts, want)
}

// wantDrained checks that "q" has this many lanes, each with a lag of 0.
func (f *fixture) wantDrained(lanes int) {
	f.t.Helper()
	var lags []int64
	for _, lane := range f.operatorLanes("q") {
		lags = append(lags, lane.Lag)
	}
	wantEqual(f, "lags", lags, make([]int64, lanes))
}

// consume claims and completes a queue's jobs until there are none, and returns them in that order.
func (f *fixture) consume(queue string, batch int) (all []*impl.RawJob) {
	f.t.Helper()
	for jobs := f.claimFrom(queue, batch); len(jobs) > 0; jobs = f.claimFrom(queue, batch) {
		f.complete(jobs...)
		all = append(all, jobs...)
	}
	return all
}

// wantKeyOrder checks that there are this many numbered jobs, and that each key's numbers rise.
func (f *fixture) wantKeyOrder(jobs []*impl.RawJob, count int) {
	f.t.Helper()
	wantEqual(f, "jobs", len(jobs), count)
	last := map[string]int{}
	for i, n := range numbersOf(jobs) {
		key := jobs[i].Key
		if key != "" && n <= last[key] {
			f.t.Fatalf("key %q: job %d came after job %d", key, n, last[key])
		}
		last[key] = n
	}
}

// keyOn returns a key that goes to a shard at a width.
func keyOn(shard, width int) string {
	for n := 0; ; n++ {
		if key := "key-" + strconv.Itoa(n); int(pack.ReducedHash(key))%width == shard {
			return key
		}
	}
}

// acrossKeys returns the numbered jobs from first to last, dealt out to some keys in turn.
func acrossKeys(first, last, keys int) []impl.NewJob {
	jobs := numberedRange(first, last, "")
	for i := range jobs {
		jobs[i].Key = "key-" + strconv.Itoa((first+i)%keys)
	}
	return jobs
}

// with returns a job after a change.
func with(job impl.NewJob, change func(*impl.NewJob)) impl.NewJob {
	change(&job)
	return job
}

func atPriority(priority int, job impl.NewJob) impl.NewJob {
	return with(job, func(j *impl.NewJob) { j.Priority = priority })
}

func inQueue(queue string, job impl.NewJob) impl.NewJob {
	return with(job, func(j *impl.NewJob) { j.Queue = queue })
}

func delayedBy(delay time.Duration, job impl.NewJob) impl.NewJob {
	return with(job, func(j *impl.NewJob) { j.Delay = delay })
}

// stringOfSize returns a JSON string that takes exactly this many bytes.
func stringOfSize(size int) json.RawMessage {
	value := slices.Repeat([]byte{'x'}, size)
	value[0], value[size-1] = '"', '"'
	return value
}

// counting returns the numbers from first to last.
func counting(first, last int) (numbers []int) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// asNewRole is a client whose role has only what some statements give it. They are a format for its name.
func (f *fixture) asNewRole(grants string) *fixture {
	f.t.Helper()
	role := "braid_test_" + strings.ToLower(rand.Text())
	f.exec(`CREATE ROLE ` + role + `;` + fmt.Sprintf(grants, role))
	f.t.Cleanup(func() {
		_, err := f.pool.Exec(context.WithoutCancel(f.ctx), `DROP OWNED BY `+role+`; DROP ROLE `+role)
		f.must(err)
	})
	return f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["role"] = role })
}

// spawnClaim starts a claim on "q" that may block, and returns a function that waits for its jobs.
func (f *fixture) spawnClaim(most int) func() []*impl.RawJob {
	var jobs []*impl.RawJob
	wait := f.spawn(func() (err error) {
		jobs, err = f.Claim(f.ctx, "q", impl.ClaimOptions{Max: most})
		return err
	})
	return func() []*impl.RawJob {
		f.t.Helper()
		f.must(wait())
		return jobs
	}
}

// spawnEnqueue starts an enqueue that may block, and returns a function that waits for its error.
func (f *fixture) spawnEnqueue(ctx context.Context, jobs ...impl.NewJob) func() error {
	return f.spawn(func() error {
		_, err := f.Enqueue(ctx, jobs...)
		return err
	})
}
