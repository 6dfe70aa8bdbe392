package linearizability

import (
	"cmp"
	"slices"

	"github.com/anishathalye/porcupine"
)

// An event is the moment, somewhere within its span, at which one job entered
// or left a queue.
type event struct {
	span
	part part
	// inferred is set unless the event is one item of a batch that keeps its order.
	inferred bool
}

// The two ends of a queue.
const (
	tail = iota
	head
)

// A turn is one operation on a FIFO queue whose entries are numbered in the
// order that they are supposed to have. It adds or takes entries from..to-1.
//
// Porcupine is exponential in overlapping enqueues if it must guess their
// order. The numbers spare it the guess, and are not trusted: porcupine rejects
// a numbering that the clock contradicts.
type turn struct {
	span
	end      int
	from, to int
	// breaks is the entry of the same batch that this turn is out of order with, or -1.
	breaks int
}

// counts is the state of the queue: how many entries have passed each end.
type counts [2]int

func (n counts) step(t turn) (counts, bool) {
	ok := t.breaks < 0 && n[t.end] == t.from && (t.end == tail || t.to <= n[tail])
	n[t.end] = t.to
	return n, ok
}

// A fifo is the history of one queue: the events at each end, by entry.
type fifo struct {
	events [2][]event
	// wholeClaims says that nothing may come between the items of one claim. Those of
	// an enqueue only keep their order, since commits that overlap may interleave.
	wholeClaims bool
	// label describes a turn that begins with the given event, on the timeline.
	label func(end int, first event) string
}

// turns merges the events at one end into as few operations as it can.
func (f fifo) turns(end int) []turn {
	var turns []turn
	events := f.events[end]
	latest, last := map[int32]int{}, -1 // of the events that belong to batches
	for i, e := range events {
		before, seen := latest[e.part.op]
		seen = seen && !e.inferred
		inOrder := seen && events[before].part.at < e.part.at
		if inOrder && before == i-1 {
			t := &turns[len(turns)-1]
			t.to, t.span = i+1, span{max(t.call, e.call), min(t.ret, e.ret)}
		} else {
			t := turn{span: e.span, end: end, from: i, to: i + 1, breaks: -1}
			if seen && (!inOrder || f.wholeClaims && end == head && before != last) {
				t.breaks = before
			}
			turns = append(turns, t)
		}
		if !e.inferred {
			latest[e.part.op], last = i, i
		}
	}
	return turns
}

// segmentSize is how many returns one segment covers. Porcupine keeps a bit per
// operation for each step of its search, so short segments keep time linear.
const segmentSize = 24

// segments cuts the history where the state is known, whether or not the queue
// was quiet there. A segment holds the next operations to return, and all that
// the numbering puts before them. Everything later returns later, so nothing
// later is forced ahead of them, and the history is linearizable exactly when
// each segment is.
func (f fifo) segments(yield func(counts, []turn) bool) {
	rest := [2][]turn{f.turns(tail), f.turns(head)}
	byReturn := slices.Concat(rest[tail], rest[head])
	slices.SortStableFunc(byReturn, func(a, b turn) int { return cmp.Compare(a.ret, b.ret) })
	var done counts
	for chunk := range slices.Chunk(byReturn, segmentSize) {
		start, goal := done, done
		for _, t := range chunk {
			goal[t.end] = max(goal[t.end], t.to)
		}
		goal[tail] = max(goal[tail], goal[head])
		var segment []turn
		for end := range rest {
			for ; len(rest[end]) > 0 && done[end] < goal[end]; rest[end] = rest[end][1:] {
				segment, done[end] = append(segment, rest[end][0]), rest[end][0].to
			}
		}
		if len(segment) > 0 && !yield(start, segment) {
			return
		}
	}
}

// A disorder is two events at one end that cannot have happened in the order of
// their numbers.
type disorder struct {
	end            int
	earlier, later int
	// batch says that they are items of one batch; otherwise the later one
	// returned before the earlier one was called.
	batch    bool
	timeline timeline
}

// search returns the first disorder in the queue's history, if there is one.
func (c *checker) search(f fifo) (found *disorder, decided bool) {
	for start, segment := range f.segments {
		history := make([]porcupine.Operation, len(segment))
		for i, t := range segment {
			history[i] = c.operation(f.events[t.end][t.from].part.op, t.span, t)
		}
		model := c.fifoModel(f, start)
		switch porcupine.CheckOperationsTimeout(model, history, searchLimit) {
		case porcupine.Unknown:
			return nil, false
		case porcupine.Illegal:
			d := f.witness(segment)
			d.timeline = timeline{model, history}
			return &d, true
		case porcupine.Ok:
		}
	}
	return nil, true
}

// witness finds, in a segment that porcupine rejected, a pair to tell the story with.
func (f fifo) witness(segment []turn) disorder {
	var lastCalled [2]*turn
	for i, t := range segment {
		if t.breaks >= 0 {
			return disorder{end: t.end, earlier: t.breaks, later: t.from, batch: true}
		}
		last := lastCalled[t.end]
		if last != nil && t.ret < last.call {
			return disorder{end: t.end, earlier: last.from, later: t.from}
		}
		if last == nil || t.call > last.call {
			lastCalled[t.end] = &segment[i]
		}
	}
	// Unreachable while every entry's span ends no later than its claim's.
	t := segment[0]
	return disorder{end: t.end, earlier: t.from, later: t.from}
}

func (c *checker) fifoModel(f fifo, start counts) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, _ any) (bool, any) {
			next, ok := state.(counts).step(input.(turn))
			return ok, next
		},
		Equal: func(a, b any) bool { return a.(counts) == b.(counts) },
		Hash:  func(state any) uint64 { return uint64(state.(counts)[tail])<<32 ^ uint64(state.(counts)[head]) },
		DescribeOperation: func(input, _ any) string {
			t := input.(turn)
			events := f.events[t.end][t.from:t.to]
			return f.label(t.end, events[0]) + " " + jobList(events)
		},
		DescribeState: func(state any) string {
			n := state.(counts)
			if len(f.events[head]) == 0 {
				return "held by: " + jobList(f.events[tail][n[tail]-n[tail]%2:n[tail]])
			}
			return "in line: " + jobList(f.events[tail][n[head]:n[tail]])
		},
	}
}
