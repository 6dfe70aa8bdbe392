package main

import (
	"slices"
	"strings"

	"github.com/braid/braid/internal/check/tlc"
)

// request is a lock that a transaction asked for, and how that ended: Acquire, Skip or Pass.
type request struct {
	note
	answer   string
	answered int
}

func (r request) args() tlc.Record {
	return tlc.Record{"request": tlc.Record{"lock": r.Lock, "row": r.Row, "shared": r.Shared, "waits": r.Waits}}
}

func (r request) conflicts(o request) bool {
	return r.Lock == o.Lock && r.Row == o.Row && (!r.Shared || !o.Shared)
}

// requests leaves out those for a lock that the transaction has already, which take nothing,
// and those for a row by a statement that was rolled back and is tried again.
func requests(tx transaction) (all []request) {
	for i, n := range tx.notes {
		r := request{n, "Pass", tx.after}
		if n.What != "request" || slices.ContainsFunc(all, func(o request) bool {
			return o.Lock == n.Lock && o.Row == n.Row && o.Shared == n.Shared && (o.answer == "Acquire" || !o.Advisory)
		}) {
			continue
		}
		var next note
		if i+1 < len(tx.notes) {
			next = tx.notes[i+1]
			r.answered = next.Tick
		}
		_, written := find(tx.kept("written"), func(w note) bool { return strings.TrimSpace(w.Lock+" "+w.Queue) == n.Lock && w.Row == n.Row })
		if written || next.What == "granted" {
			r.answer = "Acquire"
		} else if n.Advisory && !n.Waits {
			r.answer = "Skip"
		}
		all = append(all, r)
	}
	return all
}

// lockEvents has a Release for each lock that another transaction may have got before the Commit was over.
func lockEvents(all []transaction) (events []event) {
	asked := make([][]request, len(all))
	for i, tx := range all {
		asked[i] = requests(tx)
	}
	everyone := slices.Concat(asked...)
	for i, tx := range all {
		var held []request
		for k, r := range asked[i] {
			ask := tx.event("Request", 0, r.Tick, r.Tick, with(r.args(), tlc.Record{"first": k == 0, "caller": tx.has("caller")}))
			answer := tx.event(r.answer, 0, r.Tick, r.answered, r.args())
			events = append(events, ask.being("by a caller", tx.has("caller")), answer.being(strings.TrimRight(r.Lock, " 12"), true))
			if r.answer == "Acquire" {
				held = append(held, r)
			}
		}
		if len(held) == 0 {
			continue
		}
		// A block that fails lets its locks go at once, so the last request is the last that is known to be inside them.
		ending, released := asked[i][len(asked[i])-1].Tick, 0
		for _, r := range held {
			if slices.ContainsFunc(everyone, func(o request) bool {
				return o.Tx != r.Tx && o.answer == "Acquire" && o.conflicts(r) && o.Tick < tx.after && o.answered > ending
			}) {
				e := tx.event("Release", 0, ending, tx.after, r.args())
				e.unordered = true
				events, released = append(events, e.being(strings.TrimRight(r.Lock, " 12"), true)), released+1
			}
		}
		if released < len(held) {
			events = append(events, tx.event("Commit", 0, tx.after, tx.after, nil))
		}
	}
	return events
}
