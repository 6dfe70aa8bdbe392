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

// Listing is the slot that is sealed, and the places that it had then.
type Listing struct {
	Slot int
	Seen []Place // empty if none is sealed
}

// Ring returns the state of rotation and prune.
func (s State) Ring() Ring {
	r := s.ring
	r.Listing.Seen = slices.Clone(r.Listing.Seen)
	return r
}

// SetKeepFinished sets how long a slot serves.
func (s State) SetKeepFinished(keep time.Duration) State {
	s.ring.KeepFinished = keep
	return s
}

// Maintenance is what one step of maintenance did.
type Maintenance struct {
	Rescued, Promoted, Discarded []JobID
	Rotated                      bool
	Pruned, PrunesBlocked        int
}

// Maintain does all that is due.
func (s State) Maintain(env Env) (State, Maintenance, error) {
	return query(s, env, func(d *draft) (m Maintenance) {
		d.applyChanges()
		m.Rescued = d.rescue()
		d.applyAll()
		m.Promoted = d.promoteDue()
		for _, queue := range slices.Sorted(maps.Keys(d.queues)) {
			d.applyReleases(queue)
		}
		d.placeAll()
		d.adopt()
		m.Rotated = d.rotate()
		for slot := range d.ring.Slots {
			if d.carry(slot); !d.seal(slot) {
				continue
			}
			if d.prune() {
				m.Pruned++
			} else {
				m.PrunesBlocked++
			}
		}
		m.Discarded = d.discardOld()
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

// Carry moves what is unfinished in a resting slot to the current one. It refuses a slot in which nothing has ended.
func (s State) Carry(slot int) (State, error) {
	return s.step(Env{}, func(d *draft) { d.require(d.carry(slot), ErrWrongState) })
}

// Seal begins the prune of a resting slot in which every entry has ended.
func (s State) Seal(slot int) (State, error) {
	return s.step(Env{}, func(d *draft) { d.require(d.seal(slot), ErrWrongState) })
}

// Prune ends the prune that Seal began. It reports false if it gave up, because
// the slot is in use or has gained an entry (SafePrune).
func (s State) Prune() (State, bool, error) {
	return query(s, Env{}, func(d *draft) bool {
		return d.require(len(d.ring.Listing.Seen) > 0, ErrWrongState) && d.prune()
	})
}

func (s State) inSlot(slot int) []Entry {
	return slices.DeleteFunc(slices.Concat(s.entries, s.arrivals, s.strays), func(e Entry) bool { return e.Slot != slot })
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

func (s State) reclaimable(slot int) bool {
	return slot != s.ring.Current && len(s.ring.Listing.Seen) == 0 && slices.ContainsFunc(s.inSlot(slot), func(e Entry) bool { return e.Ended })
}

func (d *draft) carry(slot int) (moved bool) {
	if !d.reclaimable(slot) {
		return false
	}
	for i, e := range d.entries {
		if e.Slot == slot && !e.Ended {
			d.entries[i].Slot, moved = d.ring.Current, true
		}
	}
	return moved
}

func (d *draft) seal(slot int) bool {
	entries := d.inSlot(slot)
	if !d.reclaimable(slot) || slices.ContainsFunc(entries, func(e Entry) bool { return !e.Ended }) {
		return false
	}
	d.ring.Listing = Listing{Slot: slot}
	for _, e := range entries {
		d.ring.Listing.Seen = append(d.ring.Listing.Seen, e.Place)
		if e.Claimed {
			d.floors[e.Lane] = max(d.floors[e.Lane], e.Seq)
		}
	}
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
	d.entries = slices.DeleteFunc(d.entries, func(e Entry) bool { return e.Slot == l.Slot })
	return true
}
