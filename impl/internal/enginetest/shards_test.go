package enginetest

import (
	"errors"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

// loadFourShards sets the width to 4 and gives each shard the same number of jobs.
func (f *fixture) loadFourShards(each int) {
	f.t.Helper()
	f.setWidth(4)
	for shard := range 4 {
		f.enqueue(numberedRange(1, each, keyOn(shard, 4))...)
	}
}

func TestNoLossInARoundTripAtWidthFour(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(4)
	ids := map[int64]int{}
	for call := range 8 {
		for i, result := range f.enqueue(numberedRange(call*150, call*150+149, "")...) {
			ids[result.ID] = call*150 + i
		}
	}
	jobs := f.consume("q", 70)
	ran := map[int64]int{}
	for i, n := range numbersOf(jobs) {
		ran[jobs[i].ID] = n
	}
	wantEqual(f, "jobs claimed", len(jobs), 1200)
	wantEqual(f, "ids and arguments", ran, ids)
	wantEqual(f, "done entries by shard", queryAll[int](f,
		`SELECT count(*) FROM braid.done_entries WHERE outcome = 'completed' GROUP BY enqueue_shard`), []int{300, 300, 300, 300})
	wantEqual(f, "shards that used lane_seq 1", queryAll[int](f,
		`SELECT enqueue_shard FROM braid.done_entries WHERE lane_seq = 1 ORDER BY 1`), []int{0, 1, 2, 3})
}

func TestNoStarvationOfFourEquallyLoadedShards(t *testing.T) {
	f := stillFixture(t)
	f.loadFourShards(50)
	// Shard 0 is refilled as fast as it is claimed, and must not keep the others waiting.
	for n := range 20 {
		f.passTime(time.Millisecond)
		f.enqueue(numberedRange(51+10*n, 60+10*n, keyOn(0, 4))...)
		f.complete(f.claim(10)...)
	}
	for _, lane := range f.operatorLanes("q")[1:] {
		wantEqual(f, "lag of a shard that was not refilled", lane.Lag, 0)
	}
	f.consume("q", 100)
	f.wantDrained(4)
}

func TestDrainsAfterLoweringTheWidth(t *testing.T) {
	f := stillFixture(t)
	f.loadFourShards(30)
	f.setWidth(2)
	f.wantCounts(map[impl.State]int64{impl.StateReady: 120})
	f.wantKeyOrder(f.consume("q", 7), 120)
	f.wantDrained(4)
}

func TestDrainsByRescueToAShardBeyondTheWidth(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(4)
	key := keyOn(3, 4)
	f.enqueue(numberedRange(1, 3, key)...)
	jobs := f.claim(2)
	f.setWidth(2)

	f.must(f.Fail(f.ctx, jobs[1].Lease, errors.New("again")))
	wantEqual(f, "rescued", f.expireLeases(), []int64{jobs[0].ID})
	wantEqual(f, "promoted", f.maintain().Promoted, []int64{jobs[1].ID})

	again := f.wantClaim(3, 1, 2)
	wantEqual(f, "the rescued job's shard, place and attempt", []int{again[1].Shard, int(again[1].LaneSeq), again[1].Attempt}, []int{3, 4, 2})
	wantEqual(f, "the retried job's shard", again[2].Shard, 1)
}

func TestJobsThatFallDueAreRoutedByTheCurrentWidth(t *testing.T) {
	f := stillFixture(t)
	key := keyOn(5, 8)
	f.enqueue(numbered(1, key), delayedBy(time.Minute, numbered(2, key)))
	dead := f.wantClaim(1)[0]
	f.must(f.Fail(f.ctx, dead.Lease, impl.Permanent(errors.New("no"))))
	f.setWidth(8)

	f.passTime(time.Minute - time.Microsecond)
	wantEqual(f, "promoted early", f.maintain().Promoted, nil)
	f.passTime(time.Microsecond)
	f.maintain()
	_, err := f.Redrive(f.ctx, dead.ID)
	f.must(err)
	for _, job := range f.wantClaim(2, 1) {
		wantEqual(f, "shard", job.Shard, 5)
	}
}

func TestNoStarvationWhileAnotherClaimHoldsALane(t *testing.T) {
	f := stillFixture(t)
	f.loadFourShards(1)
	f.placeAll("q")
	resume := f.breakpoint("AFTER INSERT ON braid.receipts FOR EACH ROW")
	held := f.spawnClaim(1)
	f.awaitBlocked(1)
	others := f.impatient().claim(10)
	resume()

	var shards []int
	for _, job := range append(held(), others...) {
		shards = append(shards, job.Shard)
	}
	wantEqual(f, "shards", shards, []int{0, 1, 2, 3})
}
