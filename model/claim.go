package model

import (
	"cmp"
	"slices"
	"time"
)

// Claimed is one attempt at a job.
type Claimed struct {
	Job   Job
	Lease Place
}

// Claim places a queue's arrivals, takes up to limit of its jobs, and returns them in claim order.
func (s State) Claim(env Env, queue string, limit int, lease time.Duration) (State, []Claimed, error) {
	return query(s, env, func(d *draft) (got []Claimed) {
		if !d.require(limit > 0 && lease > 0, ErrInvalid) || d.Queue(queue).Paused {
			return nil
		}
		if d.mustDissolve(queue) {
			d.dissolveLines(queue)
		}
		d.applyReleases(queue)
		d.place(queue)
		// What one lane gives up may lift the barrier from another, so go round again.
		for moved := true; moved; {
			moved = false
			for _, l := range d.LanesByTurn(d.Now, queue) {
				for len(got) < limit && d.claimable(l) {
					got, moved = append(got, d.claimHead(l, lease)...), true
				}
			}
		}
		return got
	})
}

// ClaimHead claims or parks the head of one lane, whether or not it is that
// lane's turn, as a claim does that finds the place lock and the other lanes taken.
func (s State) ClaimHead(env Env, l Lane, lease time.Duration) (State, []Claimed, error) {
	return query(s, env, func(d *draft) []Claimed {
		if !d.require(d.claimable(l), ErrNotFound) || !d.require(!d.mustDissolve(l.Queue), ErrWrongState) {
			return nil
		}
		return d.claimHead(l, lease)
	})
}

// LanesByTurn returns a queue's lanes that have placed work, in the order that a claim
// tries them (NoStarvation). The current width plays no part (Drains).
func (s State) LanesByTurn(now time.Time, queue string) []Lane {
	q := s.Queue(queue)
	var heads []Entry
	for l := range s.lastPlaces {
		if head, ok := s.head(l); ok && l.Queue == queue {
			heads = append(heads, head)
		}
	}
	rank := func(e Entry) int {
		if e.isRelease() {
			return 0 // its jobs have reached the head of a lane once already
		}
		return q.aged(e.Priority, now.Sub(e.Published))
	}
	slices.SortFunc(heads, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Published.Compare(b.Published), a.compare(b.Place))
	})
	lanes := make([]Lane, len(heads))
	for i, head := range heads {
		lanes[i] = head.Lane
	}
	return lanes
}

func (q Queue) aged(priority int, waited time.Duration) int {
	if q.Aging == 0 || waited < 0 {
		return priority
	}
	return max(topPriority, priority-int(waited/q.Aging))
}

// head returns a lane's first live entry past the cursor, stepping over gaps.
func (s State) head(l Lane) (Entry, bool) {
	cursor := s.Cursor(l)
	for _, e := range s.entries {
		if e.Lane == l && e.Seq > cursor && !e.Ended {
			return e, true
		}
	}
	return Entry{}, false
}

func (s State) claimable(l Lane) bool {
	head, ok := s.head(l)
	return ok && !s.held(head)
}

// held is the width barrier (KeyOrder): an entry that was placed earlier, and routed
// by another width to another shard, may have the same key.
func (s State) held(e Entry) bool {
	earlier := s.entries[:slices.IndexFunc(s.entries, func(o Entry) bool { return o.Place == e.Place })]
	return e.Width != 0 && slices.ContainsFunc(earlier, func(o Entry) bool {
		return !o.Claimed && !o.Ended &&
			o.Queue == e.Queue && o.Priority == e.Priority && o.Shard != e.Shard &&
			o.Width != 0 && o.Width != e.Width && (o.Shard-e.Shard)%gcd(o.Width, e.Width) == 0
	})
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// claimHead returns the attempt that it started, or none if it parked the job.
func (d *draft) claimHead(l Lane, lease time.Duration) []Claimed {
	head, _ := d.head(l)
	e, j := d.at(head.Place), d.jobs[head.Job]
	if !d.admit(j) {
		d.park(j, e)
		return nil
	}
	if d.awaitsDuplicate(j) {
		e.Ended, j.admitted = true, d.holds(j)
		d.postpone(j, Scheduled, duplicateDelay)
		return nil
	}
	e.Claimed, e.Expires, e.length = true, d.Now.Add(lease), lease
	if j.Timeout > 0 {
		e.Deadline = e.Expires.Add(j.Timeout)
	}
	j.Attempt++
	j.claimed, j.admitted, j.callback = true, d.holds(j), callback{}
	d.put(j, Running)
	return []Claimed{{d.jobs[j.ID], e.Place}}
}

func (d *draft) at(p Place) *Entry { return d.entry(func(e Entry) bool { return e.Place == p }) }
