package linearizability

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/braid/braid/traces"
)

// settings is what the history shows of one queue's.
type settings struct {
	strict, paused setting
	// movesOn says that at some time a dead job gave up its key.
	movesOn bool
	// limits has the calls that set them.
	limits []period
}

// A setting is turned on and off by calls that take time.
type setting struct {
	changes []change
	// periods says when it was certainly on. Each has the index of the call that began it.
	periods []period
}

type change struct {
	period
	on bool
}

type period struct {
	span
	op int
}

func (c *checker) indexSettings() {
	c.settings = map[string]settings{}
	for i := range c.ops {
		op := &c.ops[i]
		if op.Result != traces.OK && op.Result != traces.Unknown {
			continue
		}
		switch call := (period{spanOf(op), i}); op.Op {
		case traces.SetQueue:
			s := c.settings[op.Queue]
			s.strict.changes, s.movesOn = append(s.strict.changes, change{call, op.Strict}), s.movesOn || op.MoveOn
			c.settings[op.Queue] = s
		case traces.SetLimits:
			s := c.settings[op.Queue]
			s.limits = append(s.limits, call)
			c.settings[op.Queue] = s
		case traces.Pause, traces.Resume:
			s := c.settings[op.Queue]
			s.paused.changes = append(s.paused.changes, change{call, op.Op == traces.Pause})
			c.settings[op.Queue] = s
		}
	}
	for queue, s := range c.settings {
		s.strict.findPeriods()
		s.paused.findPeriods()
		c.settings[queue] = s
	}
}

func (s *setting) findPeriods() {
	slices.SortStableFunc(s.changes, func(a, b change) int { return cmp.Compare(a.ret, b.ret) })
	for _, first := range s.changes {
		p := period{span{first.ret, never}, first.op}
		if !first.on || len(s.periods) > 0 && p.call < s.periods[len(s.periods)-1].ret {
			continue
		}
		for _, other := range s.changes {
			if !other.on && other.ret >= first.call {
				p.ret = min(p.ret, other.call)
			}
		}
		if p.call < p.ret {
			s.periods = append(s.periods, p)
		}
	}
}

// holding returns the index of the period that encloses a span, or -1.
func (s setting) holding(during span) int {
	return slices.IndexFunc(s.periods, func(p period) bool { return p.call < during.call && during.ret < p.ret })
}

// mayHold reports whether the setting can have been on at some time in a span.
func (s setting) mayHold(during span) bool {
	lastOff := int64(-1)
	for _, c := range s.changes {
		if !c.on && c.ret < during.call {
			lastOff = max(lastOff, c.call)
		}
	}
	return slices.ContainsFunc(s.changes, func(c change) bool { return c.on && c.call <= during.ret && c.ret >= lastOff })
}

// taking is when a claim can have taken an entry: not before it was in the queue, however early the call.
func (c *checker) taking(order []part, e entry) event {
	arrived := e.claim.ret
	for _, p := range order {
		if op := c.op(p); (op.Op == traces.Enqueue || op.Op == traces.Move) && c.mayApply(p) && c.queue(p) == c.queue(e.claim.part) {
			arrived = min(arrived, op.Call)
		}
	}
	taken := e.claim
	taken.call = max(taken.call, e.enter.call, arrived)
	return taken
}

func (c *checker) checkPause(e entry, taken event) {
	queue := c.queue(e.claim.part)
	paused := c.settings[queue].paused
	at := paused.holding(taken.span)
	if at < 0 {
		c.exempt(amidPause, paused.mayHold(taken.span))
		return
	}
	c.violate(Conformance, func() Violation {
		summary := fmt.Sprintf("job %d was claimed while queue %q was paused", e.claim.part.job, queue)
		ops := slices.Compact([]int{paused.periods[at].op, int(e.enter.part.op), int(e.claim.part.op)})
		slices.SortStableFunc(ops, func(a, b int) int { return cmp.Compare(c.ops[a].Call, c.ops[b].Call) })
		v := NewViolation(c.ops, Conformance, summary, ops...)
		v.Jobs, v.Endangers = []int64{e.claim.part.job}, Pause
		return v
	})
}
