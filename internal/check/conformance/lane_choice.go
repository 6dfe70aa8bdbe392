package conformance

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/model"
)

// choice drives LaneChoice.
type choice struct {
	model.State
	lanes []model.Lane

	now time.Duration
}

func newChoice(c tlc.Record) world {
	w := choice{State: must(model.New(1).SetShards(queue, len(c.Ints("Shards"))))}
	for _, p := range c.Ints("Priorities") {
		for _, shard := range c.Ints("Shards") {
			w.lanes = append(w.lanes, model.Lane{Queue: queue, Priority: p, Shard: shard})
		}
	}
	return w
}

func (w choice) moves() []move {
	// Every step takes an instant, so that no two heads are equally old.
	s := steps{with: func(m model.State) world { return choice{placed(m), w.lanes, w.now + 1} }}
	busy, id := w.LanesByTurn(at(w.now).Now, queue), jobID(len(w.Jobs())+1)
	for _, l := range w.lanes {
		if !slices.Contains(busy, l) {
			env := model.Env{Now: at(w.now).Now, Rotor: map[model.JobID]int{id: l.Shard}}
			s.try("Enqueue")(drop(w.Enqueue(env, model.Job{ID: id, Queue: queue, Priority: l.Priority})))
		}
	}
	s.add("Age", choice{w.State, w.lanes, w.now + w.Queue(queue).Aging})
	if m, got, err := w.Claim(at(w.now), queue, 1, lease); len(got) > 0 {
		s.try("Claim")(m, err)
	}
	return s.list
}

func (w choice) project() tlc.Record {
	name := func(l model.Lane) tlc.Seq { return tlc.Seq{l.Priority, l.Shard} }
	heads, aged := where(w.Entries(), unclaimed), tlc.Func{}
	for _, l := range w.lanes {
		aged[tlc.Format(name(l))] = l.Priority
	}
	for _, e := range heads {
		periods := at(w.now).Now.Sub(e.Published) / w.Queue(queue).Aging
		aged[tlc.Format(name(e.Lane))] = max(1, e.Priority-int(periods))
	}
	return tlc.Record{"heads": seqOf(heads, func(e model.Entry) tlc.Seq { return name(e.Lane) }), "aged": aged}
}
