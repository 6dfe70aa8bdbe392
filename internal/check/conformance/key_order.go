package conformance

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/model"
)

// barrier drives KeyOrder.
type barrier struct {
	model.State
	jobs, mayRescue, producers, keys, widths []int

	keyOf []int // of each job written so far
}

func newBarrier(c tlc.Record) world {
	widths := c.Ints("Widths")
	return barrier{
		State: must(model.New(1).SetShards(queue, widths[0])),
		jobs:  c.Ints("Jobs"), mayRescue: c.Ints("Rescued"), producers: c.Ints("Producers"),
		keys: c.Ints("Keys"), widths: widths,
	}
}

// KeyLike returns an ordering key that goes to shard hash mod width at each of the widths.
func KeyLike(hash int, widths []int) string {
	for n := 0; ; n++ {
		key := "k" + strconv.Itoa(n)
		if !slices.ContainsFunc(widths, func(w int) bool { return model.ShardOf(key, w) != hash%w }) {
			return key
		}
	}
}

func (w barrier) moves() []move {
	s := steps{with: func(m model.State) world { next := w; next.State = m; return next }}
	for _, width := range w.widths {
		if width != w.Queue(queue).Width {
			s.try("SetShards")(w.SetShards(queue, width))
		}
	}
	if len(w.keyOf) < len(w.jobs) {
		for _, key := range w.keys {
			s.list = append(s.list, w.entrances(key)...)
		}
	}
	for _, p := range w.producers {
		if tx, open := w.Tx(model.TxID(p)); tx.Stamped {
			s.try("Commit")(w.Commit(at(0), model.TxID(p)))
			s.try("Rollback")(w.Rollback(model.TxID(p)))
		} else if open {
			s.try("Stamp")(w.Stamp(at(0), model.TxID(p)))
		}
	}
	s.placeMove(w.State)
	for shard := range slices.Max(w.widths) {
		s.try("Claim")(drop(w.ClaimHead(at(0), lane(shard), lease)))
	}
	for _, e := range where(w.Entries(), w.rescuable) {
		s.try("RescueLease")(rescueLease(w.State, at(late), int(e.Job)))
	}
	for _, j := range w.jobs {
		if w.state(j) == "ready" && !unplaced(w.State, j) {
			s.try("Cancel")(w.Cancel(at(0), jobID(j)))
		}
	}
	return s.list
}

// entrances returns the ways in which the next job can enter with a key.
func (w barrier) entrances(key int) []move {
	job := model.Job{ID: jobID(len(w.keyOf) + 1), Queue: queue, Key: KeyLike(key, w.widths)}
	w.keyOf = append(slices.Clip(w.keyOf), key)
	s := steps{with: func(m model.State) world { next := w; next.State = m; return next }}
	for _, p := range w.producers {
		s.try("Write")(drop(w.EnqueueTx(at(0), model.TxID(p), job)))
	}
	job.Queue = "source"
	s.try("Move")(must(drop(w.Enqueue(at(0), job))).Move(at(0), job.ID, queue))
	return s.list
}

func (w barrier) rescuable(e model.Entry) bool {
	return e.Claimed && !e.Ended && e.Width != 0 && slices.Contains(w.mayRescue, int(e.Job))
}

func (w barrier) state(j int) string {
	job, committed := w.Job(jobID(j))
	isOpen := slices.ContainsFunc(w.producers, func(p int) bool {
		tx, _ := w.Tx(model.TxID(p))
		return slices.ContainsFunc(tx.Jobs, func(job model.Job) bool { return job.ID == jobID(j) })
	})
	switch {
	case j > len(w.keyOf):
		return "unwritten"
	case isOpen:
		return "open"
	case !committed || job.State == model.Cancelled:
		return "gone"
	case job.Attempt > 0:
		return "claimed"
	default:
		return "ready"
	}
}

func (w barrier) project() tlc.Record {
	row := func(e model.Entry) tlc.Record {
		return tlc.Record{"job": e.Job, "key": w.keyOf[e.Job-1], "shard": e.Shard, "width": e.Width}
	}
	waiting := where(w.Entries(), unclaimed)
	stamped := slices.Concat(waiting, w.Arrivals())
	var calls tlc.Seq
	for _, p := range w.producers {
		tx, _ := w.Tx(model.TxID(p))
		if calls = append(calls, seqOf(tx.Entries, row)); tx.Stamped {
			stamped = append(stamped, tx.Entries...)
		}
	}
	slices.SortFunc(stamped, func(a, b model.Entry) int {
		return cmp.Or(cmp.Compare(a.LastStamp, b.LastStamp), cmp.Compare(a.Stamp, b.Stamp))
	})
	return tlc.Record{
		"width": w.Queue(queue).Width, "state": seqOf(w.jobs, w.state), "calls": calls, "stamped": seqOf(stamped, row),
		"placed": seqOf(waiting, row), "running": setOf(where(w.Entries(), w.rescuable), row),
	}
}
