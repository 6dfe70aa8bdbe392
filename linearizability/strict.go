package linearizability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braid/braid/traces"
)

type strictKeyID struct {
	queue, key string
	period     int
}

// A tenure is one job's hold on its key.
type tenure struct{ take, release event }

// fileTenures files the shortest holds on its key that a job's life allows.
func (c *checker) fileTenures(key string, order []part, claims []lease) {
	var open *tenure
	var id strictKeyID
	for i, l := range claims {
		taken, claim := l.take, l.take.part
		s := c.settings[c.queue(claim)]
		period := s.strict.holding(taken.span)
		if period < 0 {
			c.exempt(amidStrict, s.strict.mayHold(taken.span))
			continue
		}
		c.exempt(movingOn, s.movesOn)
		if next := (strictKeyID{c.queue(claim), key, period}); open == nil || next != id {
			id = next
			c.tenures[id] = append(c.tenures[id], tenure{take: taken})
			open = &c.tenures[id][len(c.tenures[id])-1]
		}
		window := span{taken.call, never}
		if i+1 < len(claims) {
			window.ret = claims[i+1].take.ret
		}
		release, released := c.earliestRelease(order, claim, window, s.movesOn)
		// Strictness may end, and begin again, while the job is away.
		release.call = min(release.call, s.strict.periods[period].ret)
		open.take.inferred, open.release = true, release
		if released {
			open = nil
		}
	}
}

// earliestRelease finds the first operation within window that may have freed the key.
func (c *checker) earliestRelease(order []part, claim part, window span, movesOn bool) (event, bool) {
	if movesOn && c.partial {
		return event{span{window.call, never}, claim, true}, true
	}
	release, found := event{span{never, never}, claim, true}, false
	answered := slices.ContainsFunc(order, func(p part) bool { return c.op(p).Op == traces.Callback })
	for _, p := range order {
		op, s := c.op(p), spanOf(c.op(p))
		if !c.mayApply(p) || s.ret < window.call || s.call > window.ret || s.call >= release.call {
			continue
		}
		frees := false
		switch op.Op {
		case traces.Complete:
			frees = c.job(p).Attempt == c.job(claim).Attempt
		case traces.Cancel, traces.Discard:
			frees = true
		case traces.Move:
			frees = op.Queue != c.queue(claim)
		case traces.Callback:
			frees = op.As == traces.AsComplete || movesOn
		case traces.Fail:
			frees = op.As == traces.AsWait && answered || op.As != traces.AsSnooze && movesOn
		case traces.Rescue:
			frees = movesOn
		}
		if frees {
			release, found = event{span{max(s.call, window.call), never}, p, true}, true
		}
	}
	return release, found
}

// checkStrictKeys checks that the tenures of each key can have followed one
// another: take, release, take, release.
func (c *checker) checkStrictKeys() error {
	c.report.StrictKeys = len(c.tenures)
	for _, id := range slices.SortedFunc(maps.Keys(c.tenures), func(a, b strictKeyID) int {
		return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.key, b.key), cmp.Compare(a.period, b.period))
	}) {
		tenures := c.tenures[id]
		// One tenure can precede another if its release began before the other's
		// take returned. If any order allows that throughout, this one does.
		slices.SortStableFunc(tenures, func(a, b tenure) int {
			return cmp.Compare(a.take.ret+a.release.call, b.take.ret+b.release.call)
		})
		f := fifo{label: func(_ int, e event) string {
			if e.ret != never {
				return "claim"
			}
			if action := c.op(e.part).Op; action != traces.Claim {
				return string(action)
			}
			return "no recorded end of"
		}}
		for _, t := range tenures {
			f.events[tail] = append(f.events[tail], t.take, t.release)
		}
		d, decided := c.search(f)
		if !decided {
			return c.undecided("queue %q, key %q", id.queue, id.key)
		}
		if d != nil {
			c.violate(StrictKeys, func() Violation {
				a, b := tenures[d.earlier/2], tenures[d.later/2]
				if b.take.ret < a.take.ret {
					a, b = b, a
				}
				// Draw just these two, the first claim first.
				f.events[tail] = []event{a.take, a.release, b.take, b.release}
				if pair, _ := c.search(f); pair != nil {
					d = pair
				}
				summary := fmt.Sprintf("in queue %q, job %d was claimed while job %d still held key %q", id.queue, b.take.part.job, a.take.part.job, id.key)
				setting := part{a.take.part.job, int32(c.settings[id.queue].strict.periods[id.period].op), -1}
				return c.violation(summary, d.timeline, setting, a.take.part, a.release.part, b.take.part, b.release.part)
			})
		}
	}
	return nil
}
