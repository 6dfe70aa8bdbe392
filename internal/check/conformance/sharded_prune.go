package conformance

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/model"
)

// sharded drives ShardedPrune. The spec's clock is in nanoseconds.
type sharded struct {
	model.State
	jobs, mayRescue, shards []int

	rescued []int
}

func newSharded(c tlc.Record) world {
	shards := c.Ints("Shards")
	return sharded{
		State: must(model.New(len(c.Ints("Slots"))).SetKeepFinished(0).SetShards(queue, len(shards))),
		jobs:  c.Ints("Jobs"), mayRescue: c.Ints("Rescued"), shards: shards,
	}
}

func (w sharded) clock() (entries int64) {
	for _, shard := range w.shards {
		entries += w.LastPlace(lane(shard))
	}
	return entries
}

func (w sharded) moves() []move {
	s := steps{with: func(m model.State) world { next := w; next.State = placed(m); return next }}
	now := at(time.Duration(w.clock() + 1))
	if j := jobID(len(w.Jobs()) + 1); int(j) <= len(w.jobs) {
		for _, rotor := range w.shards {
			env := model.Env{Now: now.Now, Rotor: map[model.JobID]int{j: rotor}}
			s.try("Enqueue")(drop(w.Enqueue(env, model.Job{ID: j, Queue: queue})))
		}
	}
	s.try("SetShards")(w.SetShards(queue, w.Queue(queue).Width-1))
	// Claims are dated long ago, so that their receipts have always expired.
	if m, got, err := w.Claim(at(-late), queue, 1, lease); len(got) > 0 {
		s.try("Claim")(m, err)
	}
	for _, j := range w.jobs {
		s.try("Complete")(w.Complete(now, running(w.State, j)))
		if stateOf(w.State, j) == "ready" {
			s.try("Cancel")(w.Cancel(now, jobID(j)))
		}
		if m, err := rescueLease(w.State, now, j); err == nil && slices.Contains(w.mayRescue, j) && !slices.Contains(w.rescued, j) {
			next := w
			next.State, next.rescued = placed(m), append(slices.Clip(w.rescued), j)
			s.add("RescueLease", next)
		}
	}
	s.ringMoves(w.State, func(slot int) bool {
		return !slices.ContainsFunc(w.Entries(), func(e model.Entry) bool { return e.Slot == slot })
	})
	return s.list
}

func (w sharded) project() tlc.Record {
	entries := w.Entries()
	place := func(p model.Place) tlc.Seq { return tlc.Seq{p.Shard, p.Seq} }
	placeOf := func(e model.Entry) tlc.Seq { return place(e.Place) }
	return tlc.Record{
		"width":   w.Queue(queue).Width,
		"state":   seqOf(w.jobs, func(j int) string { return stateOf(w.State, j) }),
		"rescued": setOf(w.rescued, func(j int) int { return j }),
		"last":    funcOf(w.shards, func(s int) int64 { return w.LastPlace(lane(s)) }),
		"clock":   w.clock(),
		"ready": setOf(entries, func(e model.Entry) tlc.Record {
			return tlc.Record{"job": e.Job, "shard": e.Shard, "seq": e.Seq, "slot": e.Slot, "published": e.Published.UnixNano()}
		}),
		"receipts": setOf(where(entries, claimed), placeOf),
		"done":     setOf(where(entries, ended), placeOf),
		"floor":    funcOf(w.shards, func(s int) int64 { return w.Floor(lane(s)) }),
		"current":  w.Ring().Current,
		"listing":  listing(w.State, place),
	}
}
