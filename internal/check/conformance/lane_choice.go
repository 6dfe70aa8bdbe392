package conformance

import (
	"cmp"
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

// The queue's one key has a line that is longer than any walk can use up. Its jobs have the first ids.
const lineLength = 20

func newChoice(c tlc.Record) world {
	w := choice{State: withLine(must(model.New(1).SetShards(queue, len(c.Ints("Shards"))))), lanes: []model.Lane{model.ReleaseLane(queue)}}
	for _, p := range c.Ints("Priorities") {
		for _, shard := range c.Ints("Shards") {
			w.lanes = append(w.lanes, model.Lane{Queue: queue, Priority: p, Shard: shard})
		}
	}
	return w
}

// withLine makes the queue strict, and leaves one job running with the rest of its key parked.
func withLine(m model.State) model.State {
	q := m.Queue(queue)
	q.Strict = true
	m = must(m.SetQueue(at(0), queue, q))
	for j := 1; j <= lineLength; j++ {
		m = must(drop(m.Enqueue(at(0), model.Job{ID: jobID(j), Queue: queue, Key: onlyKey})))
	}
	return must(drop(m.Claim(at(0), queue, lineLength, lease)))
}

func (w choice) moves() []move {
	// Every step takes an instant, so that no two heads are equally old.
	s := steps{with: func(m model.State) world { return choice{placed(m), w.lanes, w.now + 1} }}
	busy, id := w.LanesByTurn(at(w.now).Now, queue), jobID(len(w.Jobs())+1)
	for _, l := range w.lanes {
		switch {
		case slices.Contains(busy, l):
		case l == model.ReleaseLane(queue):
			holder, _ := w.Holder(queue, onlyKey)
			s.try("Release")(w.Complete(at(w.now), running(w.State, int(holder))))
		default:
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
		aged[tlc.Format(name(l))] = cmp.Or(l.Priority, priority)
	}
	for _, e := range heads {
		periods := at(w.now).Now.Sub(e.Published) / w.Queue(queue).Aging
		aged[tlc.Format(name(e.Lane))] = max(1, cmp.Or(e.Priority, priority)-int(periods))
	}
	return tlc.Record{
		"heads": seqOf(heads, func(e model.Entry) tlc.Seq { return name(e.Lane) }), "aged": aged, "owed": w.OwesTurn(queue),
	}
}
