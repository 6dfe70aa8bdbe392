package enginetest

import (
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

const packedLine = 1000

// packedLineFixture has job 1 running, and the jobs up to packedLine in its line, mostly as whole packs.
func packedLineFixture(t *testing.T) (f *fixture, holder *impl.RawJob, ids []int64) {
	t.Helper()
	f = strictFixture(t)
	for _, job := range f.enqueue(numberedRange(1, packedLine, "a")...) {
		ids = append(ids, job.ID)
	}
	holder = f.claim(1)[0]
	wantEqual(f, "claimed", len(f.claim(1)), 0)
	if whole := queryOne[int](f, `SELECT count(*) FROM braid.blocked_jobs WHERE size > 1`); whole < 5 {
		t.Fatalf("%d packs were parked whole", whole)
	}
	return f, holder, ids
}

func TestStrictKeysAPackedLineRunsInOrder(t *testing.T) {
	f, holder, _ := packedLineFixture(t)
	f.complete(holder)
	wantEqual(f, "the line", numbersOf(f.consume("q", 10)), counting(2, packedLine))
	f.drain(eager, numberKind.Handle(succeed)) // which waits while any receipt seems unfinished
}

func TestStrictKeysAPackedLineReadsAsSingleJobs(t *testing.T) {
	f, holder, ids := packedLineFixture(t)
	f.inspectWorker("w", "q", "k")
	f.wantCounts(map[impl.State]int64{impl.StateRunning: 1, impl.StateBlocked: packedLine - 1})
	overview, err := f.Overview(f.ctx)
	f.must(err)
	wantEqual(f, "blocked in the overview", overview.Queues[0].Counts[impl.StateBlocked], packedLine-1)
	wantEqual(f, "arguments in the view",
		queryAll[int](f, `SELECT args::text::integer FROM braid.jobs WHERE state = 'blocked' ORDER BY id`), counting(2, packedLine))
	for _, filter := range []impl.JobFilter{{Limit: 33}, {Queue: "q"}, {Queue: "q", Key: "a", Limit: 70}} {
		filter.State = impl.StateBlocked
		wantEqual(f, "listed", f.inspectIDs(filter), ids[1:])
	}
	wantEqual(f, "job 551's arguments", string(f.job(ids[550]).Args), "551")
	f.inspectWhy(ids[550], "behind_key").saying("behind 549 more")
	f.inspectDoctor()

	f.must(f.Fail(f.ctx, holder.Lease, impl.Snooze(time.Hour)))
	f.turnRing()
	wantEqual(f, "packs by slot", f.packsBySlot(), make([]int, 4))
	wantEqual(f, "the lane", f.operatorLanes("q")[0].NextSeq, packedLine+1)
	f.wantDrained(1)
}

func TestStrictKeysAPackedLineGivesUpSingleJobs(t *testing.T) {
	f, holder, ids := packedLineFixture(t)
	f.must(f.Cancel(f.ctx, ids[550]))
	f.must(f.Move(f.ctx, ids[700], "to")) // the first of its pack
	f.wantState(ids[550], impl.StateCancelled)
	wantEqual(f, "moved", numbersOf(f.consume("to", 10)), []int{701})

	f.complete(holder)
	f.setStrict(false)
	want := append(append(counting(2, 550), counting(552, 700)...), counting(702, packedLine)...)
	wantEqual(f, "the rest", numbersOf(f.consume("q", 100)), want)
}

func TestStrictKeysAPackedLineMovesInOrder(t *testing.T) {
	f, _, _ := packedLineFixture(t)
	moved, err := f.MoveQueue(f.ctx, "q", "to", nil)
	f.must(err)
	wantEqual(f, "moved", moved, packedLine-1)
	wantEqual(f, "the line", numbersOf(f.consume("to", 100)), counting(2, packedLine))
}

// Back to back, the keys "aa", "a" and "aaa" read like three of "aa".
func TestStrictKeysAPackOfKeysThatRunTogetherIsNotOneLine(t *testing.T) {
	f := strictFixture(t)
	keys := []string{"aa", "a", "aaa"}
	var jobs []impl.NewJob
	for n := 1; n <= 900; n++ {
		jobs = append(jobs, numbered(n, keys[(n-1)%3]))
	}
	for from := 0; from < len(jobs); from += 3 {
		f.enqueue(jobs[from : from+3]...)
	}
	holders := f.claim(3)
	wantEqual(f, "claimed", len(f.claim(1)), 0)
	wantEqual(f, "the lines", queryAll[int](f, `SELECT count(*) FROM braid.jobs WHERE state = 'blocked' GROUP BY ordering_key`), []int{299, 299, 299})
	f.complete(holders...)
	f.wantClaim(4, 5, 6)
}
