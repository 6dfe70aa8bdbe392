package main

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braid/braid/internal/check/tlc"
)

// event is one action of a spec, which took effect between two ticks.
type event struct {
	action   string
	job      int
	from, to int
	args     tlc.Record
	variant  string // what else the floors may ask of it
	// unordered events follow their client's last ordered one, but not each other.
	unordered bool
	tx        transaction
}

func (tx transaction) event(action string, job, from, to int, args tlc.Record) event {
	return event{action: action, job: job, from: from, to: to, args: args, tx: tx}
}

func (e event) being(variant string, is bool) event {
	if is {
		e.variant = variant
	}
	return e
}

// sortedLog returns Validation's Log. The events of each client are given in their order.
func sortedLog(events []event) []tlc.Record {
	events = slices.Clone(events)
	after, latest := make([]int, len(events)), map[int]int{} // positions count from 1
	for i, e := range events {
		if after[i] = latest[e.tx.client]; after[i] > 0 {
			events[i].from = max(e.from, events[after[i]-1].from)
		}
		if !e.unordered {
			latest[e.tx.client] = i + 1
		}
	}
	order := make([]int, len(events))
	for i := range slices.Backward(events) {
		if order[i] = i; after[i] > 0 {
			events[after[i]-1].to = min(events[after[i]-1].to, events[i].to)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(events[a].to, events[b].to) })

	log, sortedAt := make([]tlc.Record, len(events)), make([]int, len(events)+1)
	for at, i := range order {
		e, reach := events[i], len(order)
		for reach > at+1 && events[order[reach-1]].from >= e.to {
			reach--
		}
		sortedAt[i+1] = at + 1
		log[at] = tlc.Record{
			"action": e.action, "client": e.tx.client, "job": e.job, "from": e.from, "to": e.to, "after": sortedAt[after[i]], "reach": reach,
		}
		maps.Copy(log[at], e.args)
	}
	return log
}

// count adds what the events after a tick reached: each action, its variants, and each two
// actions whose transactions were certainly open together.
func count(reached map[string]int, events []event, since int) {
	events = slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.tx.first() <= since })
	for _, e := range events {
		if reached[e.action]++; e.variant != "" {
			reached[e.action+" "+e.variant]++
		}
		beside := map[string]bool{}
		for _, o := range events {
			if o.tx.client != e.tx.client && o.tx.first() < e.tx.last() && e.tx.first() < o.tx.last() {
				beside[o.action] = true
			}
		}
		for other := range beside {
			reached[e.action+" beside "+other]++
		}
	}
}
