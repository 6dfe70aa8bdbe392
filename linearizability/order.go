package linearizability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braid/braid/traces"
)

type laneID struct {
	queue           string
	priority, shard int
}

func (l laneID) String() string {
	return fmt.Sprintf("queue %q, priority %d, shard %d", l.queue, l.priority, l.shard)
}

type keyID struct {
	queue, key string
	priority   int
}

func (k keyID) String() string {
	return fmt.Sprintf("queue %q, priority %d, key %q", k.queue, k.priority, k.key)
}

// An entry is one appearance of a job that was seen to be claimed. The others
// are gaps here, and the job's own life must account for them.
type entry struct {
	enter, claim event
	place        int64
}

func (c *checker) checkLanes() error {
	c.report.Lanes = len(c.lanes)
	for _, lane := range slices.SortedFunc(maps.Keys(c.lanes), func(a, b laneID) int {
		return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.priority, b.priority), cmp.Compare(a.shard, b.shard))
	}) {
		entries := c.lanes[lane]
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.place, b.place) })
		if c.placeReused(lane, entries) {
			continue
		}
		if err := c.checkOrder(LaneFIFO, lane, entries); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) placeReused(lane laneID, entries []entry) bool {
	for i := 1; i < len(entries); i++ {
		if a, b := entries[i-1], entries[i]; a.place == b.place {
			c.violate(LaneFIFO, func() Violation {
				summary := fmt.Sprintf("in %s, job %d and job %d were both claimed at lane_seq %d", lane, a.claim.part.job, b.claim.part.job, a.place)
				return c.violation(summary, plainTimeline(c.ops, int(a.claim.part.op), int(b.claim.part.op)), a.claim.part, b.claim.part)
			})
			return true
		}
	}
	return false
}

func (c *checker) checkKeys() error {
	c.report.Keys = len(c.keys)
	for _, key := range slices.SortedFunc(maps.Keys(c.keys), func(a, b keyID) int {
		return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.key, b.key), cmp.Compare(a.priority, b.priority))
	}) {
		if entries := c.keys[key]; len(entries) > 1 {
			if err := c.checkOrder(KeyOrder, key, mergeOrders(entries)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOrder checks that the entries can have become ready, and been claimed,
// in the order given.
func (c *checker) checkOrder(guarantee string, name fmt.Stringer, entries []entry) error {
	f := fifo{wholeClaims: guarantee == LaneFIFO, label: func(end int, e event) string {
		if action := c.op(e.part).Op; end == head || action != traces.Claim {
			return string(action)
		}
		return "unrecorded return of"
	}}
	f.events = [2][]event{make([]event, len(entries)), make([]event, len(entries))}
	for i, e := range entries {
		f.events[tail][i], f.events[head][i] = e.enter, e.claim
	}
	d, decided := c.search(f)
	if !decided {
		return c.undecided("%s", name)
	}
	if d != nil {
		c.violate(guarantee, func() Violation {
			a, b := entries[d.earlier], entries[d.later]
			summary := fmt.Sprintf("in %s, %s", name, tellDisorder(*d, a, b, f.wholeClaims))
			return c.violation(summary, d.timeline, a.enter.part, b.enter.part, a.claim.part, b.claim.part)
		})
	}
	return nil
}

// tellDisorder says why a cannot come before b.
func tellDisorder(d disorder, a, b entry, byPlace bool) string {
	first, second := a.claim.part.job, b.claim.part.job
	x, y := a.enter, b.enter
	if d.end == head {
		x, y = a.claim, b.claim
	}
	switch {
	case d.batch && x.part.at < y.part.at:
		return fmt.Sprintf("another job came between job %d and job %d of one claim", first, second)
	case d.end == head && byPlace:
		return fmt.Sprintf("job %d was claimed before job %d, which was ahead of it", second, first)
	case d.end == head:
		return fmt.Sprintf("job %d was claimed before job %d, which was ready first", second, first)
	case d.batch:
		return fmt.Sprintf("job %d came before job %d in one enqueue, yet job %[2]d went ahead", second, first)
	}
	return fmt.Sprintf("job %d was ready before job %d could have been, yet job %[2]d went ahead", second, first)
}

// mergeOrders sorts a key's entries so as to respect both the order in which
// they became ready and the order in which they were claimed. If no order does,
// porcupine rejects whichever one this returns.
func mergeOrders(entries []entry) []entry {
	ends := [2]func(int) event{
		func(i int) event { return entries[i].enter },
		func(i int) event { return entries[i].claim },
	}
	var byReturn, batchmate [2][]int
	for end, at := range ends {
		order := make([]int, len(entries))
		for i := range order {
			order[i] = i
		}
		slices.SortFunc(order, func(a, b int) int {
			return cmp.Or(cmp.Compare(at(a).part.op, at(b).part.op), cmp.Compare(at(a).part.at, at(b).part.at), cmp.Compare(a, b))
		})
		batchmate[end] = slices.Repeat([]int{-1}, len(entries))
		last := -1
		for _, i := range order {
			if at(i).inferred {
				continue
			}
			if last >= 0 && at(last).part.op == at(i).part.op {
				batchmate[end][i] = last
			}
			last = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(at(a).ret, at(b).ret) })
		byReturn[end] = order
	}

	// A depth-first topological sort. Whatever returned before an event was
	// called precedes it, and that is a prefix of byReturn.
	merged := make([]entry, 0, len(entries))
	visited := make([]bool, len(entries))
	pending := byReturn
	var visit func(int)
	visit = func(i int) {
		if i < 0 || visited[i] {
			return
		}
		visited[i] = true
		for end, at := range ends {
			for len(pending[end]) > 0 && at(pending[end][0]).ret < at(i).call {
				before := pending[end][0]
				pending[end] = pending[end][1:]
				visit(before)
			}
			visit(batchmate[end][i])
		}
		merged = append(merged, entries[i])
	}
	for _, i := range byReturn[head] {
		visit(i)
	}
	return merged
}
