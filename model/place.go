package model

import (
	"cmp"
	"slices"
)

// Place gives places to all of a queue's entries that have committed and have none.
func (s State) Place(queue string) (State, error) {
	return s.step(Env{}, func(d *draft) { d.place(queue) })
}

// PlaceAll is Place for every queue.
func (s State) PlaceAll() (State, error) { return s.step(Env{}, (*draft).placeAll) }

// PlaceByStamp is Place in steps so small that a transaction's entries do not stay together.
func (s State) PlaceByStamp(queue string) (State, error) {
	return s.step(Env{}, func(d *draft) {
		for i, e := range d.arrivals {
			if e.Queue == queue {
				d.arrivals[i].LastStamp, d.arrivals[i].Published = e.Stamp, e.stamped
			}
		}
		slices.SortFunc(d.arrivals, inCommitOrder)
		d.place(queue)
	})
}

// Piecemeal reports whether PlaceByStamp would differ from Place.
func (s State) Piecemeal(queue string) bool {
	own := slices.DeleteFunc(s.Arrivals(), func(e Entry) bool { return e.Queue != queue })
	return !slices.IsSortedFunc(own, func(a, b Entry) int { return cmp.Compare(a.Stamp, b.Stamp) }) ||
		slices.ContainsFunc(own, func(e Entry) bool { return !e.stamped.Equal(e.Published) })
}

// LoseStamps makes strays of the entries that have no place. No claim finds them until Maintain has stamped them again.
func (s State) LoseStamps() State {
	s.strays, s.arrivals = slices.Concat(s.strays, s.arrivals), nil
	return s
}

// HasStrays reports whether an entry has lost its stamp.
func (s State) HasStrays() bool { return len(s.strays) > 0 }

// adopt stamps the strays in the order that they were written.
func (d *draft) adopt() {
	for _, e := range slices.SortedFunc(slices.Values(d.strays), func(a, b Entry) int { return cmp.Compare(a.written, b.written) }) {
		d.enter(d.jobs[e.Job], e)
	}
	d.strays = nil
}

// Arrivals returns the entries that have committed and have no place, in the
// order in which they would get them now.
func (s State) Arrivals() []Entry { return slices.Clone(s.arrivals) }

// place takes all shards together, since the barrier goes by this order (KeyOrder).
func (d *draft) place(queue string) {
	d.arrivals = slices.DeleteFunc(d.arrivals, func(e Entry) bool {
		if e.Queue == queue {
			d.givePlace(e)
		}
		return e.Queue == queue
	})
}

func (d *draft) placeAll() {
	for len(d.arrivals) > 0 {
		d.place(d.arrivals[0].Queue)
	}
}

func (d *draft) givePlace(e Entry) {
	d.lastPlaces[e.Lane]++
	e.Seq, e.Moment = d.lastPlaces[e.Lane], d.nextMoment()
	d.entries = append(d.entries, e)
}

// arrive makes a stamped entry visible, and its job ready. Arrivals wait in the order
// of their transactions' last stamps (LaneFIFO).
func (d *draft) arrive(j Job, e Entry, commit span) {
	e.entered = entering{commit, e.Stamp}
	if j.Shard = e.Shard; !j.claimed && !d.holds(j) { // one that was set aside with its key is still first
		j.entered = e.entered
	}
	d.put(j, Ready)
	i, _ := slices.BinarySearchFunc(d.arrivals, e, inCommitOrder)
	d.arrivals = slices.Insert(d.arrivals, i, e)
}

func inCommitOrder(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.LastStamp, b.LastStamp), cmp.Compare(a.Stamp, b.Stamp))
}

func (s State) unplaced(id JobID) bool {
	return slices.ContainsFunc(s.arrivals, func(e Entry) bool { return e.Job == id })
}
