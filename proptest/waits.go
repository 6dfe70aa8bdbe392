package proptest

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// WaitPlans draws plans in which steps wait for an open transaction while others go on.
func WaitPlans() *rapid.Generator[*traces.Trace] {
	return rapid.Custom(func(t *rapid.T) *traces.Trace {
		p := planner{drawer: newDrawer(t), oracle: harness.NewOracle()}
		p.add(p.settings()...)
		moves := p.moves()
		meanwhile := func() {
			for range p.below(3) {
				pick(p.drawer, moves...)()
			}
		}
		for rounds := 2; rounds > 0; rounds-- {
			tx, _ := p.newTx()
			rival := pick(p.drawer, p.holdFingerprint, p.holdOutcome, p.holdOutcome)(tx)
			for range 1 + p.below(2) {
				s := rival()
				p.oracle.Do(s, nil)
				p.plan = append(p.plan, s)
				meanwhile()
			}
			if rounds > 1 || p.oneIn(2) {
				p.add(traces.Step{Do: pick(p.drawer, traces.Commit, traces.Rollback), Tx: tx})
				meanwhile()
			}
		}
		return &traces.Trace{Header: traces.Header{Mode: traces.Steps}, Plan: p.plan}
	})
}

// holdFingerprint enqueues a unique job in a transaction, and returns how to draw its duplicates.
func (p *planner) holdFingerprint(tx string) func() traces.Step {
	queue := p.queue()
	twin := func() traces.Step {
		s := p.enqueue(p.below(2))
		s.Queue, s.Jobs = queue, s.Jobs[:min(len(s.Jobs), 2)]
		s.Jobs[0].Queue, s.Jobs[0].Priority, s.Jobs[0].Unique = "", 0, "u"
		return s
	}
	first := twin()
	first.Tx = tx
	p.add(first)
	return func() traces.Step { return p.perhapsInTx(twin()) }
}

// holdOutcome completes a job in a transaction, and returns how to draw other endings of that attempt.
func (p *planner) holdOutcome(tx string) func() traces.Step {
	enqueue := p.enqueue(0)
	p.add(enqueue, traces.Step{Do: traces.Claim, Queue: enqueue.Queue, Max: 3})
	job := slices.Max(append(p.oracle.Jobs(model.Running), 1))
	p.add(traces.Step{Do: traces.Complete, Job: job, Tx: tx})
	return func() traces.Step {
		fail := p.fail(0, traces.AsRetry, traces.AsSnooze, traces.AsDead, traces.AsWait)
		fail.Job = job
		switch s := pick(p.drawer, fail, traces.Step{Do: traces.Cancel, Job: job}, traces.Step{Do: traces.Complete, Job: pick(p.drawer, job, 0)}); s.Do {
		case traces.Complete:
			return p.perhapsInTx(s)
		default:
			return s
		}
	}
}

func (p *planner) perhapsInTx(s traces.Step) traces.Step {
	if p.oneIn(3) {
		s.Tx, _ = p.newTx()
		p.open = append(p.open, s.Tx)
	}
	return s
}
