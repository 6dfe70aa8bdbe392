package model

import (
	"maps"
	"slices"
	"time"
)

const defaultKeepFinished = 30 * time.Second

// Ring is the state of rotation and prune.
type Ring struct {
	Slots        int
	Current      int
	KeepFinished time.Duration // how long a slot serves
	Rotated      time.Time
	Listing      Listing
}

// Listing is what a prune saw before it took its locks.
type Listing struct {
	Slot       int
	Seen       []Place // empty if no prune is under way
	Unfinished []Place
}

// Ring returns the state of rotation and prune.
func (s State) Ring() Ring {
	r := s.ring
	r.Listing.Seen, r.Listing.Unfinished = slices.Clone(r.Listing.Seen), slices.Clone(r.Listing.Unfinished)
	return r
}

// SetKeepFinished sets how long a slot serves.
func (s State) SetKeepFinished(keep time.Duration) State {
	s.ring.KeepFinished = keep
	return s
}

// Maintenance is what one step of maintenance did.
type Maintenance struct {
	Rescued, Promoted     []JobID
	Rotated               bool
	Pruned, PrunesBlocked int
}

// Maintain does all that is due.
func (s State) Maintain(env Env) (State, Maintenance, error) {
	return query(s, env, func(d *draft) (m Maintenance) {
		m.Rescued = d.rescue()
		d.applyAll()
		m.Promoted = d.promoteDue()
		for _, queue := range slices.Sorted(maps.Keys(d.queues)) {
			d.applyReleases(queue)
		}
		d.placeAll()
		m.Rotated = d.rotate()
		for slot := range d.ring.Slots {
			if !d.pruneCheck(slot) {
				continue
			}
			if d.prune() {
				m.Pruned++
			} else {
				m.PrunesBlocked++
			}
		}
		return m
	})
}

// Rotate moves writers to the smallest other slot, if that is smaller than the
// current one and the current one has served its time.
func (s State) Rotate(env Env) (State, error) {
	return s.step(env, func(d *draft) { d.require(d.rotate(), ErrWrongState) })
}

// RotateTo is Rotate with the choice of slot left to the caller.
func (s State) RotateTo(env Env, slot int) (State, error) {
	return s.step(env, func(d *draft) { d.require(d.rotateTo(slot), ErrWrongState) })
}

// PruneCheck begins a prune: it notes, with no lock, what is unfinished in a
// resting slot. It refuses a slot in which nothing has ended, or an entry has no place.
func (s State) PruneCheck(slot int) (State, error) {
	return s.step(Env{}, func(d *draft) { d.require(d.pruneCheck(slot), ErrWrongState) })
}

// Prune ends the prune that PruneCheck began. It reports false if it gave up, because
// the slot is in use or has gained an entry (SafePrune).
func (s State) Prune() (State, bool, error) {
	return query(s, Env{}, func(d *draft) bool {
		return d.require(len(d.ring.Listing.Seen) > 0, ErrWrongState) && d.prune()
	})
}

func (s State) inSlot(slot int) []Entry {
	return slices.DeleteFunc(slices.Concat(s.entries, s.arrivals), func(e Entry) bool { return e.Slot != slot })
}

func (d *draft) rotate() bool {
	smallest := d.ring.Current
	for i := range d.ring.Slots {
		if slot := (d.ring.Current + i) % d.ring.Slots; len(d.inSlot(slot)) < len(d.inSlot(smallest)) {
			smallest = slot
		}
	}
	return d.rotateTo(smallest)
}

func (d *draft) rotateTo(slot int) bool {
	r := &d.ring
	served := len(d.inSlot(r.Current)) > 0 && !d.Now.Before(r.Rotated.Add(r.KeepFinished))
	if !served || slot == r.Current || slot < 0 || slot >= r.Slots {
		return false
	}
	r.Current, r.Rotated = slot, d.Now
	return true
}

func (d *draft) pruneCheck(slot int) bool {
	l := Listing{Slot: slot}
	for _, e := range d.inSlot(slot) {
		if e.Seq == 0 {
			return false
		}
		l.Seen = append(l.Seen, e.Place)
		if !e.Ended {
			l.Unfinished = append(l.Unfinished, e.Place)
		}
	}
	if slot == d.ring.Current || len(l.Unfinished) == len(l.Seen) || len(d.ring.Listing.Seen) > 0 {
		return false
	}
	d.ring.Listing = l
	return true
}

func (d *draft) prune() bool {
	l := d.ring.Listing
	d.ring.Listing = Listing{}
	inUse := l.Slot == d.ring.Current || d.anyTx(func(tx Tx) bool {
		return slices.ContainsFunc(tx.Entries, func(e Entry) bool { return e.Slot == l.Slot }) ||
			slices.ContainsFunc(tx.Completes, func(p Place) bool { return d.at(p).Slot == l.Slot })
	})
	if inUse || len(d.inSlot(l.Slot)) != len(l.Seen) {
		return false
	}
	for _, p := range l.Seen {
		e := d.at(p)
		if e.Claimed {
			d.floors[p.Lane] = max(d.floors[p.Lane], p.Seq)
		}
		if slices.Contains(l.Unfinished, p) {
			e.Slot = d.ring.Current
		}
	}
	d.entries = slices.DeleteFunc(d.entries, func(e Entry) bool { return e.Slot == l.Slot })
	return true
}
