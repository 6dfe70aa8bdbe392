package enginetest

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// wantNoDearer compares two costs in rows read, allowing for a few more partitions to probe.
func (f *fixture) wantNoDearer(what string, cost, base int64) {
	f.t.Helper()
	f.t.Logf("%s: %d rows, against %d", what, cost, base)
	if cost == 0 || cost > 2*base+50 {
		f.t.Errorf("%s read %d rows, against %d before", what, cost, base)
	}
}

// stepCosts takes a few jobs of "q", which must have a backlog, through each step, and returns the rows that each read.
func (f *fixture) stepCosts() map[string]int64 {
	f.t.Helper()
	var jobs []*impl.RawJob
	var ids []impl.Enqueued
	costs := map[string]int64{}
	f.passTime(time.Second) // so that the backlog is older than what is enqueued here
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"enqueue", func() { ids = f.enqueue(numbered(0, "a"), numbered(0, "b")) }},
		{"claim", func() { jobs = f.claim(5) }},
		{"extend", func() { f.must(f.Extend(f.ctx, jobs[0].Lease)) }},
		{"complete", func() { f.complete(jobs[0]) }},
		{"complete in a transaction", func() {
			f.must(pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { return f.CompleteTx(f.ctx, tx, jobs[1].Lease) }))
		}},
		{"fail", func() { f.must(f.Fail(f.ctx, jobs[2].Lease, errors.New("again"))) }},
		{"retry", func() { f.must(f.Retry(f.ctx, jobs[2].ID)) }},
		{"cancel", func() { f.must(errors.Join(f.Cancel(f.ctx, jobs[3].ID), f.Cancel(f.ctx, ids[0].ID))) }},
		{"move", func() { f.must(f.Move(f.ctx, ids[1].ID, "to")) }},
		{"rescue", func() { wantEqual(f, "rescued", f.expireLeases(), []int64{jobs[4].ID}) }},
		{"read a job", func() { f.job(jobs[4].ID) }},
		{"read the lanes", func() { f.operatorLanes("q") }},
	} {
		costs[step.name] = f.rowsRead(step.run)
	}
	return costs
}

func TestNoStepGetsDearerWithTheBacklog(t *testing.T) {
	f := stillFixture(t).alone()
	f.exec(`ANALYZE`) // of empty slots, after which the session keeps its plans
	grow := func(packs int) {
		for _, width := range []int{2, 3} {
			f.setWidth(width)
			jobs := separatePacks(1, packs)
			for i := range jobs {
				jobs[i].Key = "a"
			}
			f.enqueue(jobs...)
		}
		f.placeAll("q") // which is paid once for each pack, by whichever step comes first
	}
	grow(20)
	small := f.stepCosts()
	grow(1500)
	f.complete(f.claim(600)...)
	f.expireLeases()
	for step, cost := range f.stepCosts() {
		f.wantNoDearer(step, cost, small[step])
	}
	f.exec(`ANALYZE`)
	for step, cost := range f.stepCosts() {
		f.wantNoDearer(step+", once analysed", cost, small[step])
	}
}

func TestStrictKeysAStuckKeyCostsTheOthersNothing(t *testing.T) {
	stuck := 20_000
	if soaking() {
		stuck = 200_000
	}
	f := strictFixture(t).alone()
	runOthers := func() {
		f.enqueue(acrossKeys(1, 20, 10)...)
		wantEqual(f, "other keys' jobs", numbersOf(f.consume("q", 10)), counting(1, 20))
	}
	runOthers()
	base := f.rowsRead(runOthers)

	f.enqueue(append(numberedRange(1, stuck, "stuck"), numbered(0, "behind"))...)
	f.must(f.Fail(f.ctx, f.claim(1)[0].Lease, impl.Snooze(time.Hour)))
	parking := f.rowsRead(func() { wantEqual(f, "the job behind", numbersOf(f.consume("q", 1)), []int{0}) })
	f.wantNoDearer("parking", parking, int64(stuck))
	f.wantCounts(map[impl.State]int64{impl.StateBlocked: int64(stuck - 1), impl.StateScheduled: 1, impl.StateCompleted: 41})
	f.wantNoDearer("the other keys", f.rowsRead(runOthers), base)
}

func TestEndingStrictCostsTheSameForEachKey(t *testing.T) {
	f := stillFixture(t).alone()
	f.exec(`VACUUM ANALYZE braid.key_books, braid.filed_keys, braid.blocked_jobs`) // while empty, as autovacuum may do at any time
	cost := func(queue string, keys int) int64 {
		jobs := acrossKeys(1, 2*keys, keys)
		for i := range jobs {
			jobs[i].Queue = queue
		}
		f.enqueue(jobs...)
		f.must(f.UpdateQueue(f.ctx, queue, func(s *impl.QueueSettings) { s.Strict = true }))
		for claimed := 1; claimed > 0; {
			claimed = len(f.claimFrom(queue, 10_000))
		}
		f.must(f.UpdateQueue(f.ctx, queue, func(s *impl.QueueSettings) { s.Strict = false }))
		return f.rowsRead(func() { wantEqual(f, "claimed", len(f.claimFrom(queue, 1)), 1) }) * 100 / int64(keys)
	}
	f.wantNoDearer("a hundred keys", cost("many", 16_000), cost("few", 4000))
}
