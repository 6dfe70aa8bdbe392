package model

import (
	"cmp"
	"slices"
	"time"
)

// LanesByTurn returns a queue's lanes that have placed work, in the order that a claim
// tries them (NoStarvation). The current width plays no part (Drains).
func (s State) LanesByTurn(now time.Time, queue string) []Lane {
	lanes, _ := s.lanesByTurn(now, queue, nil)
	return lanes
}

// OwesTurn reports whether a queue's release lane gave way the last time that it had to take turns.
func (s State) OwesTurn(queue string) bool { return s.owedTurns[queue] }

// chooseLanes is LanesByTurn for a claim, whose first round uses up the turn.
// In later rounds, turns counts those that each lane has had.
func (d *draft) chooseLanes(queue string, turns map[Lane]int) []Lane {
	lanes, takesTurns := d.lanesByTurn(d.Now, queue, turns)
	if takesTurns && turns == nil {
		d.owedTurns[queue] = !d.owedTurns[queue]
	}
	return lanes
}

// lanesByTurn puts the release lane before the backlog, but not before what is urgent or has aged as far.
// With those it takes turns, except that it gives way to urgent work until it has aged itself.
func (s State) lanesByTurn(now time.Time, queue string, turns map[Lane]int) (lanes []Lane, takesTurns bool) {
	q := s.Queue(queue)
	aged := func(e Entry) int { return q.aged(cmp.Or(e.Priority, defaultPriority), now.Sub(e.Published)) }
	var heads []Entry
	for l := range s.lastPlaces {
		if head, ok := s.head(l); ok && l.Queue == queue && !l.isRelease() {
			heads = append(heads, head)
		}
	}
	slices.SortFunc(heads, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(aged(a), aged(b)), a.Published.Compare(b.Published),
			cmp.Compare(a.Priority, b.Priority), cmp.Compare(turns[a.Lane], turns[b.Lane]), a.compare(b.Place))
	})
	released, hasReleased := s.head(ReleaseLane(queue))
	var ahead []Lane
	for _, head := range heads {
		lanes = append(lanes, head.Lane)
		if aged(head) == topPriority && !s.behindLines(head.Lane) {
			ahead = append(ahead, head.Lane)
		}
	}
	if !hasReleased {
		return lanes, false
	}
	takesTurns = len(ahead) > 0 && (ahead[0].Priority > topPriority || aged(released) == topPriority)
	if takesTurns && (s.owedTurns[queue] || turns != nil) {
		ahead = nil
	}
	behind := slices.DeleteFunc(lanes, func(l Lane) bool { return slices.Contains(ahead, l) })
	return slices.Concat(ahead, []Lane{released.Lane}, behind), takesTurns
}

func (q Queue) aged(priority int, waited time.Duration) int {
	if q.Aging == 0 || waited < 0 {
		return priority
	}
	return max(topPriority, priority-int(waited/q.Aging))
}

// markLines notes where each priority's jobs end in the release lane, when the keys have just been freed.
func (d *draft) markLines(queue string) {
	for _, e := range d.entries {
		if e.Lane == ReleaseLane(queue) && !e.Claimed && !e.Ended {
			d.lineEnds[Lane{Queue: queue, Priority: d.jobs[e.Job].Priority}] = e.Seq
		}
	}
}

// behindLines reports whether a lane may have later jobs of keys whose lines were let go, and are
// still in the release lane (KeyOrder).
func (s State) behindLines(l Lane) bool {
	head, ok := s.head(ReleaseLane(l.Queue))
	return ok && head.Seq <= s.lineEnds[Lane{Queue: l.Queue, Priority: l.Priority}]
}
