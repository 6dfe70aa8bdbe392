package main

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braid/braid/internal/check/tlc"
)

// lanes turns the notes of rows.sql into events, one for each job that a step named.
// An event is a single tick where the step holds a lock that fixes its order.
type lanes struct {
	numbers map[int64]int // a job's id -> its number in the spec
	jobAt   map[place]int
	rangeOf map[int64]note // by pack
	stampOf map[int64]int  // by pack
	orderOf map[int64]int  // how many entries were placed before a pack
}

func newLanes(all []transaction) lanes {
	l := lanes{map[int64]int{}, map[place]int{}, map[int64]note{}, map[int64]int{}, map[int64]int{}}
	var packs, ranges []note
	for _, tx := range all {
		if !tx.has("carrying") {
			packs, ranges = append(packs, tx.packs()...), append(ranges, tx.kept("range")...)
		}
		for _, arrival := range tx.kept("stamped") {
			l.stampOf[arrival.Pack] = arrival.Stamp
		}
	}
	slices.SortFunc(packs, func(a, b note) int { return cmp.Compare(a.Tick, b.Tick) })
	idsOf := map[int64][]int64{}
	for _, pack := range packs {
		idsOf[pack.ID] = pack.ids()
		for _, id := range pack.ids() {
			l.numbers[id] = cmp.Or(l.numbers[id], len(l.numbers)+1)
		}
	}
	slices.SortFunc(ranges, func(a, b note) int { return cmp.Compare(a.PlaceOrder, b.PlaceOrder) })
	for _, r := range ranges {
		l.rangeOf[r.Pack], l.orderOf[r.Pack] = r, len(l.jobAt)
		for i, p := range r.places() {
			l.jobAt[p] = l.numbers[idsOf[r.Pack][i]]
		}
	}
	return l
}

func laneEvents(all []transaction) (events []event) {
	l := newLanes(all)
	for _, tx := range all {
		if tx.has("carrying") {
			events = append(events, carry(tx)...)
			continue
		}
		events = slices.Concat(events, l.places(tx), l.claims(tx), l.reports(tx), l.sweeps(tx), l.cancels(tx),
			l.writes(tx), l.entrances(tx), ring(tx), widths(tx), drained(tx))
	}
	return events
}

func with(args, more tlc.Record) tlc.Record {
	args = maps.Clone(args)
	maps.Copy(args, more)
	return args
}

func entry(p place, slot int) tlc.Record { return tlc.Record{"shard": p[0], "seq": p[1], "slot": slot} }

func placeSet(notes []note, placesOf func(note) []place) tlc.Set {
	set := tlc.Set{}
	for _, n := range notes {
		for _, p := range placesOf(n) {
			set = append(set, tlc.Seq{p[0], p[1]})
		}
	}
	return set
}

// pack says where a pack's i-th job was written, and which place it later got, or 0.
func (l lanes) pack(pack note, i int) tlc.Record {
	r, placed := l.rangeOf[pack.ID]
	if !placed {
		return tlc.Record{"shard": pack.shard(), "slot": pack.Slot, "seq": 0, "order": 0}
	}
	return tlc.Record{"shard": pack.shard(), "slot": pack.Slot, "seq": r.FirstSeq + i, "order": l.orderOf[pack.ID] + i + 1}
}

// places takes effect at its look, which comes before its first range.
func (l lanes) places(tx transaction) []event {
	ranges := tx.kept("range")
	if len(ranges) == 0 {
		return nil
	}
	var entries tlc.Seq
	for _, r := range ranges {
		for _, p := range r.places() {
			entries = append(entries, with(entry(p, r.Slot), tlc.Record{"job": l.jobAt[p]}))
		}
	}
	step := tx.all("placed")[0]
	e := tx.event("Place", 0, step.Began, ranges[0].Tick, tlc.Record{"entries": entries, "more": step.More})
	return []event{e.being("in part", step.More).being("of a slow commit", slices.ContainsFunc(ranges, l.wasOvertaken))}
}

// wasOvertaken reports whether an earlier step placed a pack with a higher stamp.
func (l lanes) wasOvertaken(r note) bool {
	for _, o := range l.rangeOf {
		if o.Tx != r.Tx && o.PlaceOrder < r.PlaceOrder && l.stampOf[o.Pack] > l.stampOf[r.Pack] {
			return true
		}
	}
	return false
}

// claims has the jobs that the worker got, in the order of their receipts. One with no receipt has no slot.
func (l lanes) claims(tx transaction) (events []event) {
	receipts := tx.kept("receipt")
	for _, got := range tx.all("claimed") {
		receipt, ok := find(receipts, func(r note) bool { return r.Token != nil && slices.Contains(r.places(), got.place()) })
		if !ok {
			receipt = note{Tick: got.Tick, Slot: noSlot}
		}
		args := with(entry(got.place(), receipt.Slot), tlc.Record{"attempt": got.Attempt})
		events = append(events, tx.event("Claim", l.numbers[got.ID], receipt.Tick, receipt.Tick, args).being("at the barrier", tx.has("held")))
	}
	if len(events) > 0 {
		events = append(events, stepsOver(tx)...)
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.to, b.to) })
	return events
}

// noSlot stands for a row that should have been written, and was not.
const noSlot = 9

func stepsOver(tx transaction) (events []event) {
	for _, r := range tx.kept("receipt") {
		if r.Token == nil {
			events = append(events, tx.event("StepOver", 0, r.Tick, r.Tick, entry(place{r.shard(), r.LastSeq}, r.Slot)))
		}
	}
	return events
}

var reported = map[string]struct{ action, state string }{
	"completed": {"Complete", "completed"}, "retried": {"Fail", "scheduled"}, "dead": {"Fail", "dead"}, "waiting": {"Wait", "waiting"},
}

// reports has a worker's outcomes, both those that were written and those that it was told of.
func (l lanes) reports(tx transaction) (events []event) {
	outcomes, answers := tx.kept("outcome"), tx.all("won", "extended", "lost")
	for _, o := range outcomes {
		if r, ok := reported[o.Outcome]; ok {
			told, _ := find(answers, func(a note) bool { return a.What == "won" && a.place() == o.place() })
			args := with(entry(o.place(), o.Slot), tlc.Record{"attempt": told.Attempt, "state": r.state})
			events = append(events, tx.event(r.action, l.jobAt[o.place()], o.Tick, tx.after, args).being("to "+r.state, true))
		}
	}
	for _, a := range answers {
		_, written := find(tx.kept("outcome", "lease"), func(row note) bool { return row.place() == a.place() })
		args := with(entry(a.place(), noSlot), tlc.Record{"attempt": a.Attempt, "written": written, "state": "completed"})
		if action := map[string]string{"won": "Complete", "extended": "Extend", "lost": "LeaseLost"}[a.What]; a.What != "won" || !written {
			events = append(events, tx.event(action, l.numbers[a.ID], tx.first(), tx.after, args))
		}
	}
	return events
}

func (l lanes) sweeps(tx transaction) (events []event) {
	if tx.has("extended", "lost") {
		return nil
	}
	for _, lease := range tx.kept("lease") {
		events = append(events, tx.event("Sweep", l.jobAt[lease.place()], tx.first(), lease.Tick, tlc.Record{"shard": lease.shard(), "seq": lease.LaneSeq}))
	}
	return events
}

// cancels includes moves to another queue.
func (l lanes) cancels(tx transaction) (events []event) {
	for _, n := range tx.kept("outcome", "finished") {
		if n.What == "finished" {
			events = append(events, tx.event("Cancel", l.numbers[n.ID], n.Tick, tx.after, entry(place{}, noSlot)))
		} else if n.Outcome == "cancelled" || n.Outcome == "moved" {
			events = append(events, tx.event("Cancel", l.jobAt[n.place()], n.Tick, tx.after, entry(n.place(), n.Slot)).being("in a lane", true))
		}
	}
	if !tx.has("claimed") {
		events = append(events, stepsOver(tx)...)
	}
	return events
}

// writes are single ticks, which number the jobs.
func (l lanes) writes(tx transaction) (events []event) {
	for _, pack := range tx.all("pack") {
		for i, id := range pack.ids() {
			if pack.JobIDs == nil {
				args := tlc.Record{"pack": l.pack(pack, i), "maxAttempts": pack.maxAttempts(i)}
				events = append(events, tx.event("Write", l.numbers[id], pack.Tick, pack.Tick, args))
			}
		}
	}
	return events
}

// departures returns, by job, the steps that took a job from where it was, to make it ready or dead.
func (l lanes) departures(tx transaction) map[int]event {
	left := map[int]event{}
	for _, n := range tx.kept("outcome", "undeferred") {
		switch {
		case n.Outcome == "rescued":
			left[l.jobAt[n.place()]] = tx.event("RescueLease", l.jobAt[n.place()], n.Tick, tx.after, entry(n.place(), n.Slot))
		case n.What == "undeferred" && !tx.has("finished"):
			action := map[string]string{"scheduled": "Promote", "waiting": "RescueCallback"}[n.State]
			left[l.numbers[n.ID]] = tx.event(action, l.numbers[n.ID], n.Tick, tx.after, tlc.Record{})
		}
	}
	return left
}

func ending(pack note) string {
	if pack.kept {
		return "Commit"
	}
	return "Rollback"
}

// entrances take effect between a pack's stamp and the end of its commit.
func (l lanes) entrances(tx transaction) (events []event) {
	left := l.departures(tx)
	for _, pack := range tx.packs() {
		stamping, _ := find(tx.all("stamping"), func(n note) bool { return n.ID == pack.ID })
		for i, id := range pack.ids() {
			e, returns := left[l.numbers[id]]
			if delete(left, l.numbers[id]); !returns {
				e = tx.event(ending(pack), l.numbers[id], 0, tx.after, tlc.Record{})
			}
			e.from, e.args = max(pack.Tick, stamping.Tick), with(e.args, tlc.Record{"state": "ready", "pack": l.pack(pack, i)})
			events = append(events, e.being("to ready", returns))
		}
	}
	for _, job := range slices.Sorted(maps.Keys(left)) {
		e, state := left[job], "nowhere"
		if _, dead := find(tx.kept("dead"), func(n note) bool { return l.numbers[n.ID] == job }); dead {
			state = "dead"
		}
		e.args = with(e.args, tlc.Record{"state": state, "pack": l.pack(note{}, 0)})
		events = append(events, e.being("to "+state, true))
	}
	return events
}

// carry has the rows that arrived in the other slot.
func carry(tx transaction) (events []event) {
	for _, n := range tx.kept("carried") {
		moved := func(what string) []note {
			return slices.DeleteFunc(tx.kept(what), func(row note) bool { return row.Slot != n.To })
		}
		events = append(events, tx.event("Carry", 0, n.Tick, n.Tick, tlc.Record{
			"slot": n.Slot, "toSlot": n.To, "places": placeSet(moved("range"), note.places), "receipts": placeSet(moved("receipt"), note.places),
			"outcomes": placeSet(moved("outcome"), func(o note) []place { return []place{o.place()} }),
		}).being("with receipts", len(moved("receipt")) > 0))
	}
	return events
}

func ring(tx transaction) (events []event) {
	for _, n := range slices.Concat(tx.all("rotated"), tx.kept("sealed", "truncated", "unsealed")) {
		action := map[string]string{"rotated": "Rotate", "sealed": "Seal", "truncated": "Prune", "unsealed": "PruneBlocked"}[n.What]
		e := tx.event(action, 0, n.Tick, n.Tick, tlc.Record{
			"slot": n.Slot, "places": placeSet(n.Ranges, note.places),
			"floors": placeSet(n.Lanes, func(lane note) []place { return []place{{lane.shard(), lane.Floor}} }),
		})
		if n.What == "unsealed" { // before prune counts the packs
			if e.to = tx.after; len(tx.kept("truncated")) > 0 {
				continue
			}
		}
		events = append(events, e.being("of entries", len(n.Ranges) > 0))
	}
	return events
}

func widths(tx transaction) (events []event) {
	for _, n := range tx.kept("width") {
		events = append(events, tx.event("SetShards", 0, n.Tick, tx.after, tlc.Record{"width": n.Shards}))
	}
	return events
}

func drained(tx transaction) (events []event) {
	for _, n := range tx.all("drained") {
		events = append(events, tx.event("Drained", 0, n.Tick, n.Tick, nil))
	}
	return events
}

// shardEvents differs in that a Write stands for its call's reading of the width.
func shardEvents(all []transaction) []event {
	events := laneEvents(all)
	for i, e := range events {
		if pack, _ := find(e.tx.notes, func(n note) bool { return n.Tick == e.to }); e.action == "Write" {
			events[i].from = e.tx.beforeStatementOf(pack)
		}
	}
	return events
}
