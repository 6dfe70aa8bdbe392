package conformance

import (
	"math"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/model"
)

// strict drives StrictKeys, on configs with one key. With more, a release in the
// model is several of the spec's steps, since it first applies those that are owed.
type strict struct {
	model.State
	jobs []int

	enqueued int
	parking  int // a claim holds the queue lock, and will park this job
}

const onlyKey = "k"

func newStrict(c tlc.Record) world {
	m := model.New(1)
	q := m.Queue(queue)
	q.Strict, q.MoveOn = true, c["MoveOn"] == true
	return strict{State: must(m.SetQueue(at(0), queue, q)), jobs: c.Ints("Jobs")}
}

func (w strict) moves() []move {
	s := steps{with: func(m model.State) world { next := w; next.State = placed(m); return next }}
	old, now, q := at(-late), at(0), w.Queue(queue)
	if next := w; w.enqueued < len(w.jobs) {
		next.enqueued++
		next.State = placed(must(drop(w.Enqueue(old, model.Job{ID: jobID(next.enqueued), Queue: queue, Key: onlyKey, MaxAttempts: math.MaxInt}))))
		s.add("Enqueue", next)
	}
	w.claimMoves(&s, lane(0))
	w.claimMoves(&s, model.ReleaseLane(queue))
	for _, j := range w.jobs {
		held := running(w.State, j)
		s.try("Promote")(w.Promote(old, jobID(j)))
		s.try("RescueLease")(rescueLease(w.State, old, j))
		s.try("Redrive")(w.Redrive(old, jobID(j)))
		s.try("Fail")(w.Fail(old, held, 0))
		if m, err := w.CompleteTx(1, held); err == nil {
			s.try("CompleteTx")(m.Commit(now, 1))
		}
		if w.parking == 0 || !q.MoveOn {
			s.try("FailPermanently")(w.FailPermanently(now, held))
		}
		if w.parking == 0 {
			s.try("Complete")(w.Complete(now, held))
			s.try("Cancel")(w.Cancel(now, jobID(j)))
			s.try("Discard")(w.Discard(now, jobID(j)))
		}
	}
	if w.parking == 0 && len(w.releases()) > 0 {
		s.try("Release")(w.Release(now, queue))
	}
	s.try("SetQueue")(withStrict(w.State, !q.Strict), nil)
	if w.parking == 0 {
		s.try("DissolveLines")(w.DissolveLines(now, queue))
	}
	return s.list
}

func withStrict(m model.State, strict bool) model.State {
	q := m.Queue(queue)
	q.Strict = strict
	return must(m.SetQueue(at(0), queue, q))
}

func (w strict) claimMoves(s *steps, l model.Lane) {
	// A claim that has decided to park a job found the queue strict, whatever it is now.
	isStrict := w.Queue(queue).Strict
	m, got, err := withStrict(w.State, isStrict || w.parking != 0).ClaimHead(at(-2*late), l, lease)
	m = withStrict(m, isStrict)
	next := w
	switch {
	case err != nil:
	case len(got) > 0:
		if w.parking == 0 {
			s.try("Claim")(m, nil)
		}
	case w.parking == 0:
		next.parking = int(m.Line()[len(m.Line())-1])
		s.add("FindHeld", next)
	case w.parking == int(m.Line()[len(m.Line())-1]):
		next.State, next.parking = m, 0
		s.add("Park", next)
	}
}

func (w strict) releases() tlc.Set {
	if holder, _ := w.Holder(queue, onlyKey); stateOf(w.State, int(holder)) == "completed" {
		return tlc.Set{holder}
	}
	return tlc.Set{}
}

func (w strict) project() tlc.Record {
	ready := func(l model.Lane) tlc.Seq {
		entries := where(w.Entries(), func(e model.Entry) bool { return e.Lane == l && unclaimed(e) })
		return seqOf(entries, func(e model.Entry) model.JobID { return e.Job })
	}
	holder, _ := w.Holder(queue, onlyKey)
	return tlc.Record{
		"strict": w.Queue(queue).Strict,
		"state": seqOf(w.jobs, func(j int) string {
			state := stateOf(w.State, j)
			if state == "completed" || state == "cancelled" || state == "absent" && j <= w.enqueued {
				return "ended"
			}
			return state
		}),
		"lane": ready(lane(0)), "released": ready(model.ReleaseLane(queue)),
		"holder": tlc.Seq{holder}, "line": seqOf(w.Line(), func(id model.JobID) model.JobID { return id }),
		"releases": w.releases(), "parking": w.parking,
	}
}
