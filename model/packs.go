package model

import (
	"cmp"
	"slices"
)

// The jobs that one statement brings to several lanes have no promised order across those, yet a claim by key shows one.

// interleave orders the entries of different lanes by rank. Each lane keeps its own order.
func interleave(entries []Entry, rank func(Entry) int64) []Entry {
	ranks, ofLane := map[JobID]int64{}, map[Lane]int64{}
	for _, e := range entries {
		ofLane[e.Lane] = max(ofLane[e.Lane], rank(e))
		ranks[e.Job] = ofLane[e.Lane]
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(ranks[a.Job], ranks[b.Job]) })
	return entries
}

// enterTogether is enter for the jobs of one statement, which brings them lane by lane unless they have a Rank.
func (d *draft) enterTogether(enter func()) {
	d.together = new([]Entry)
	enter()
	entries := *d.together
	d.together = nil
	for _, e := range interleave(slices.Clone(entries), func(e Entry) int64 {
		if rank, ok := d.Rank[e.Job]; ok {
			return int64(rank)
		}
		return int64(slices.IndexFunc(entries, func(o Entry) bool { return o.Lane == e.Lane }))
	}) {
		d.enter(d.jobs[e.Job], e)
	}
}
