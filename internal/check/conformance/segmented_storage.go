package conformance

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/model"
)

// storage drives SegmentedStorage. Job j is written by transaction j.
type storage struct {
	model.State
	jobs, retried []int
	workers       int
	stale         bool

	written int
	working []model.Claimed
}

func newStorage(c tlc.Record) world {
	return storage{
		State: model.New(len(c.Ints("Slots"))).SetKeepFinished(0),
		jobs:  c.Ints("Jobs"), retried: c.Ints("Retried"), workers: c.Int("Workers"), stale: c["Stale"] == true,
	}
}

func (w storage) moves() []move {
	s := steps{with: func(m model.State) world { next := w; next.State = m; return next }}
	if j := w.written + 1; j <= len(w.jobs) {
		job := model.Job{ID: jobID(j), Queue: queue, MaxAttempts: 1, Timeout: lease}
		if slices.Contains(w.retried, j) {
			job.MaxAttempts = 2
		}
		for slot := range w.Ring().Slots {
			if !w.stale && slot != w.Ring().Current {
				continue
			}
			next := w
			next.State, next.written = must(drop(w.Write(at(0), model.TxID(j), slot, job))), j
			s.add("Write", next)
		}
	}
	for _, j := range w.jobs {
		if _, open := w.Tx(model.TxID(j)); open {
			s.try("Commit")(w.Commit(at(0), model.TxID(j)))
			s.try("Rollback")(w.Rollback(model.TxID(j)))
		}
		s.try("Promote")(w.Promote(at(late), jobID(j)))
		if !unplaced(w.State, j) {
			s.try("Cancel")(w.Cancel(at(0), jobID(j)))
		}
		s.try("RescueCallback")(w.RescueCallback(at(late), jobID(j)))
	}
	for _, e := range w.Entries() {
		s.try("Sweep")(w.Sweep(at(late), e.Place))
		s.try("RescueLease")(w.RescueLease(at(late), e.Place))
	}
	s.placeMove(w.State)
	if m, got, _ := w.ClaimHead(at(0), lane(0), lease); len(got) > 0 && len(w.working) < w.workers {
		next := w
		next.State, next.working = m, slices.Concat(w.working, got)
		s.add("Claim", next)
	}
	for i := range w.working {
		w.workerMoves(&s, i)
	}
	s.ringMoves(w.State, func(int) bool { return true })
	return s.list
}

func (w storage) workerMoves(s *steps, i int) {
	held := w.working[i].Lease
	var beat time.Duration
	if slices.ContainsFunc(w.Entries(), func(e model.Entry) bool { return e.Place == held && e.Leased }) {
		beat = late
	}
	s.try("Extend")(w.Extend(at(beat), held))

	finish := func(action string) func(model.State, error) {
		return func(m model.State, err error) {
			next := w
			next.State, next.working = m, slices.Concat(w.working[:i], w.working[i+1:])
			if err == nil {
				s.add(action, next)
			} else if isLeaseLost(err) {
				s.add("LeaseLost", next)
			}
		}
	}
	finish("Complete")(w.Complete(at(0), held))
	finish("Fail")(w.Fail(at(0), held, lease))
	finish("Wait")(w.Wait(at(0), held, lease))
}

func (w storage) project() tlc.Record {
	var open []model.Entry
	producer := seqOf(w.jobs, func(j int) string {
		tx, isOpen := w.Tx(model.TxID(j))
		open = append(open, tx.Entries...)
		switch {
		case isOpen:
			return "open"
		case stateOf(w.State, j) != "absent":
			return "committed"
		case j <= w.written:
			return "rolled back"
		default:
			return "idle"
		}
	})
	entries := w.Entries()
	row := func(e model.Entry) tlc.Record { return tlc.Record{"job": e.Job, "seq": e.Seq, "slot": e.Slot} }
	pack := func(e model.Entry) tlc.Record { return tlc.Record{"job": e.Job, "slot": e.Slot} }
	seq := func(e model.Entry) int64 { return e.Seq }
	return tlc.Record{
		"producer": producer,
		"open":     setOf(open, pack),
		"arrived":  seqOf(w.Arrivals(), pack),
		"last":     w.LastPlace(lane(0)),
		"state":    seqOf(w.jobs, func(j int) string { return stateOf(w.State, j) }),
		"attempt":  seqOf(w.jobs, func(j int) int { job, _ := w.Job(jobID(j)); return job.Attempt }),
		"entries":  setOf(entries, row),
		"receipts": setOf(where(entries, claimed), seq),
		"outcomes": setOf(where(entries, ended), seq),
		"leases": setOf(where(entries, func(e model.Entry) bool { return e.Leased }), func(e model.Entry) tlc.Record {
			if e.Expires.Equal(e.Deadline) {
				return tlc.Record{"seq": e.Seq, "by": "deadline"}
			}
			return tlc.Record{"seq": e.Seq, "by": "heartbeat"}
		}),
		"floor":   w.Floor(lane(0)),
		"current": w.Ring().Current,
		"listing": listing(w.State, func(p model.Place) int64 { return p.Seq }),
		"working": setOf(w.working, func(c model.Claimed) tlc.Record {
			return tlc.Record{"job": c.Job.ID, "seq": c.Lease.Seq, "attempt": c.Job.Attempt}
		}),
	}
}
