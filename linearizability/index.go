package linearizability

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/braid/braid/traces"
)

// A part is one job's share of an operation.
type part struct {
	job int64
	// op indexes the history, and at the operation's jobs. at is -1 for a job
	// that a drain does not list.
	op, at int32
}

// A span is a closed interval of the history's clock.
type span struct{ call, ret int64 }

type drain struct {
	op     int32
	listed map[int64]int32
	// deadKeys are the keys that a dead job still holds.
	deadKeys map[[2]string]bool
}

func (c *checker) op(p part) *traces.Op { return &c.ops[p.op] }

func (c *checker) job(p part) traces.Job {
	if p.at < 0 {
		return traces.Job{Job: p.job}
	}
	return c.ops[p.op].Jobs[p.at]
}

func (c *checker) queue(p part) string { return cmp.Or(c.job(p).Queue, c.op(p).Queue) }

func (c *checker) result(p part) traces.Result {
	if c.job(p).Refused {
		return traces.Refused
	}
	return c.op(p).Result
}

// mayApply reports whether the part took effect, or may have.
func (c *checker) mayApply(p part) bool {
	return c.result(p) == traces.OK || c.result(p) == traces.Unknown
}

// spanOf keeps an operation with an unknown outcome open to the end.
func spanOf(op *traces.Op) span {
	if op.Result == traces.Unknown {
		return span{op.Call, never}
	}
	return span{op.Call, op.Return}
}

// index splits the history by job.
func (c *checker) index() error {
	count := 0
	for i := range c.ops {
		count += len(c.ops[i].Jobs)
	}
	c.parts = make([]part, 0, count)
	for i := range c.ops {
		op := &c.ops[i]
		if err := op.Validate(); err != nil {
			return fmt.Errorf("%s: %w", where(c.ops, i), err)
		}
		if op.Op.OfWorkers() {
			continue
		}
		switch op.Op {
		case traces.Stage, traces.Observe, traces.Note:
			continue
		case traces.Drain:
			if err := c.indexDrain(i); err != nil {
				return err
			}
			continue
		case traces.Claim, traces.Rescue, traces.Promote:
			// Nobody knows which jobs such a call touched.
			c.partial = c.partial || op.Result == traces.Unknown
			if op.Result != traces.OK {
				continue
			}
		}
		for at, j := range op.Jobs {
			c.parts = append(c.parts, part{j.Job, int32(i), int32(at)})
		}
	}
	slices.SortFunc(c.parts, func(a, b part) int {
		if a.job != b.job {
			return cmp.Compare(a.job, b.job)
		}
		return cmp.Or(cmp.Compare(c.op(a).Call, c.op(b).Call), cmp.Compare(a.op, b.op), cmp.Compare(a.at, b.at))
	})
	c.indexSettings()
	if c.drain != nil {
		c.indexDeadKeys()
	}
	return nil
}

func (c *checker) indexDrain(i int) error {
	if c.ops[i].Result != traces.OK {
		return nil
	}
	if c.drain != nil {
		return fmt.Errorf("%s: a second drain; a history has one, at its end", where(c.ops, i))
	}
	c.drain = &drain{op: int32(i), listed: map[int64]int32{}, deadKeys: map[[2]string]bool{}}
	for at, j := range c.ops[i].Jobs {
		c.drain.listed[j.Job] = int32(at)
		c.parts = append(c.parts, part{j.Job, int32(i), int32(at)})
	}
	return nil
}

// indexDeadKeys notes each queue in which a job that ended dead may hold its key.
func (c *checker) indexDeadKeys() {
	for parts := range c.byJob {
		at, listed := c.drain.listed[parts[0].job]
		enqueue, found := c.enqueueOf(parts)
		if !listed || !found || c.ops[c.drain.op].Jobs[at].State != "dead" {
			continue
		}
		for _, p := range parts {
			c.drain.deadKeys[[2]string{c.queue(p), c.job(enqueue).Key}] = true
		}
	}
}

// byJob yields each job's parts.
func (c *checker) byJob(yield func([]part) bool) {
	for rest := c.parts; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].job == rest[0].job {
			n++
		}
		if !yield(rest[:n:n]) {
			return
		}
		rest = rest[n:]
	}
}

func (c *checker) enqueueOf(parts []part) (part, bool) {
	for _, p := range parts {
		if c.op(p).Op == traces.Enqueue && c.mayApply(p) {
			return p, true
		}
	}
	return part{}, false
}
