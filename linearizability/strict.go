package linearizability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braid/braid/traces"
)

// strictness says when a queue was certainly strict.
type strictness struct {
	periods []span
	// movesOn says that at some time a dead job gave up its key.
	movesOn bool
}

type strictKeyID struct {
	queue, key string
	period     int
}

// A tenure is one job's hold on its key.
type tenure struct{ take, release event }

func (c *checker) indexStrictness() {
	settings := map[string][]*traces.Op{}
	for i := range c.ops {
		if op := &c.ops[i]; op.Op == traces.SetQueue && (op.Result == traces.OK || op.Result == traces.Unknown) {
			settings[op.Queue] = append(settings[op.Queue], op)
		}
	}
	c.strict = map[string]*strictness{}
	for queue, ops := range settings {
		s := &strictness{}
		c.strict[queue] = s
		slices.SortStableFunc(ops, func(a, b *traces.Op) int { return cmp.Compare(spanOf(a).ret, spanOf(b).ret) })
		for _, on := range ops {
			s.movesOn = s.movesOn || on.MoveOn
			period := span{spanOf(on).ret, never}
			if !on.Strict || len(s.periods) > 0 && period.call < s.periods[len(s.periods)-1].ret {
				continue
			}
			for _, off := range ops {
				if !off.Strict && spanOf(off).ret >= on.Call {
					period.ret = min(period.ret, off.Call)
				}
			}
			if period.call < period.ret {
				s.periods = append(s.periods, period)
			}
		}
	}
}

// fileTenures files the shortest holds on its key that a job's life allows.
func (c *checker) fileTenures(key string, enqueue part, order, claims []part) {
	var open *tenure
	var id strictKeyID
	for i, claim := range claims {
		s := c.strict[c.queue(claim)]
		if s == nil {
			continue
		}
		taken := c.event(claim)
		// A setting binds every job enqueued after it returned, however early the claim was called.
		taken.call = max(taken.call, c.op(enqueue).Call)
		period := slices.IndexFunc(s.periods, func(p span) bool { return p.call < taken.call && taken.ret < p.ret })
		if period < 0 {
			continue
		}
		if next := (strictKeyID{c.queue(claim), key, period}); open == nil || next != id {
			id = next
			c.tenures[id] = append(c.tenures[id], tenure{take: taken})
			open = &c.tenures[id][len(c.tenures[id])-1]
		}
		window := span{taken.call, never}
		if i+1 < len(claims) {
			window.ret = c.op(claims[i+1]).Return
		}
		release, released := c.earliestRelease(order, claim, window, s.movesOn)
		// Strictness may end, and begin again, while the job is away.
		release.call = min(release.call, s.periods[period].ret)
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
		case traces.Cancel, traces.Discard, traces.Move:
			frees = true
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
				return c.violation(summary, d.timeline, a.take.part, a.release.part, b.take.part, b.release.part)
			})
		}
	}
	return nil
}
