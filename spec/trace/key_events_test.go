package main

import (
	"slices"

	"github.com/braid/braid/internal/check/tlc"
)

// keyModulus is a multiple of every width in TraceKeyOrder.cfg, so a hash's remainder is all that routing needs.
const keyModulus = 12

// keyEvents has the steps by which jobs enter and leave the lanes. KeyOrder has no ring and no outcomes.
func keyEvents(all []transaction) (events []event) {
	l := newLanes(all)
	for _, tx := range all {
		if !tx.has("carrying") {
			events = slices.Concat(events, l.places(tx), l.claims(tx), l.cancels(tx), l.keyedEntrances(tx), widths(tx), drained(tx))
		}
	}
	return slices.DeleteFunc(events, func(e event) bool { return e.action == "StepOver" })
}

// keyedEntrances has a producer's transaction, or one of Braid's that acts as a producer, or a rescue.
func (l lanes) keyedEntrances(tx transaction) (events []event) {
	packs, left := tx.packs(), l.departures(tx)
	if len(packs) == 0 {
		return nil
	}
	var rescues []event
	stamp := tx.event("Stamp", 0, tx.last(), tx.after, nil) // the spec rolls back only after a stamp
	for i, n := range tx.notes {
		switch n.What {
		case "pack":
			for k, id := range n.ids() {
				args := tlc.Record{"pack": l.pack(n, k), "width": n.Width, "key": n.KeyHashes[k] % keyModulus}
				e := tx.event("Write", l.numbers[id], tx.beforeStatementOf(n), n.Tick, args)
				if left[e.job].action == "RescueLease" {
					rescues = append(rescues, e)
				} else {
					events = append(events, e.being("by a move", n.JobIDs != nil).being("by a promotion", left[e.job].action == "Promote"))
				}
			}
		case "stamped":
			stamp.from, stamp.to = tx.notes[i-1].Tick, n.Tick
			_, more := find(tx.notes[i+1:], func(o note) bool { return o.What == "stamped" && o.Statement == n.Statement })
			if !more && len(events) > 0 {
				events = append(events, stamp)
			}
		}
	}
	for _, e := range rescues {
		events = append(events, tx.event("RescueLease", e.job, stamp.from, stamp.to, e.args))
	}
	if len(rescues) > 0 {
		return events
	}
	if !tx.has("stamped") {
		events = append(events, stamp)
	}
	return append(events, tx.event(ending(packs[0]), 0, tx.last(), tx.after, nil))
}
