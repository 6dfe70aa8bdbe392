package conformance

import (
	"maps"
	"slices"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/model"
)

// turns drives Turns.
type turns struct {
	model.State
	keys    []int
	backlog int
	toggles bool
}

// keyNames are by the spec's numbers. Two shards part the keys.
var keyNames = []string{"", "a", "b", "c"}

func newTurns(c tlc.Record) world {
	m := model.New(1)
	q := m.Queue(queue)
	q.Width, q.Limits = 2, model.Limits{MaxRunning: c.Int("MaxRunning"), MaxRunningPerKey: c.Int("PerKey"), Fair: true}
	return turns{must(m.SetQueue(at(0), queue, q)), c.Ints("Keys"), c.Int("Backlog"), len(c.Items("Fair")) > 1}
}

func (w turns) moves() []move {
	s := steps{with: func(m model.State) world { next := w; next.State = placed(m); return next }}
	if q := w.Queue(queue); w.toggles {
		q.Fair = !q.Fair
		s.try("SetQueue")(w.SetQueue(at(0), queue, q))
	}
	if m, got, err := w.Claim(at(0), queue, 1, lease); len(got) > 0 {
		s.try("Claim")(m, err)
	}
	entries := w.Entries()
	for _, k := range w.keys {
		if len(where(entries, unclaimed)) < w.backlog {
			s.try("Enqueue")(drop(w.Enqueue(at(0), model.Job{ID: jobID(len(entries) + 1), Queue: queue, Key: keyNames[k]})))
		}
		if i := slices.IndexFunc(entries, func(e model.Entry) bool { return e.Claimed && !e.Ended && w.keyOf(e) == k }); i >= 0 {
			s.try("Complete")(w.Complete(at(0), entries[i].Place))
		}
	}
	return s.list
}

func (w turns) keyOf(e model.Entry) int {
	j, _ := w.Job(e.Job)
	return slices.Index(keyNames, j.Key)
}

func (w turns) project() tlc.Record {
	marks := map[int64]tlc.Seq{}
	for _, e := range where(w.Entries(), unclaimed) {
		k := w.keyOf(e)
		marks[e.Moment] = tlc.Seq{"job", k}
		if turn := w.LastTurn(queue, priority, keyNames[k]); turn > e.Moment {
			marks[turn] = tlc.Seq{"turn", k}
		}
	}
	return tlc.Record{
		"fair":    w.Queue(queue).Fair,
		"order":   seqOf(slices.Sorted(maps.Keys(marks)), func(moment int64) tlc.Seq { return marks[moment] }),
		"running": funcOf(w.keys, func(k int) int { _, ofKey := w.Leases(queue, keyNames[k]); return ofKey }),
	}
}
