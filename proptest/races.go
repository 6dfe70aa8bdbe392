package proptest

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/braid/braid/traces"
)

// The lengths of a race, in rounds of about 30 steps.
const (
	shortRace = 14
	longRace  = 200
)

// RacePlans draws plans in which ten clients run at once: three producers, four
// workers, a rescuer, a pruner and an operator.
func RacePlans() *rapid.Generator[*traces.Trace] { return racePlans(shortRace) }

func racePlans(rounds int) *rapid.Generator[*traces.Trace] {
	return rapid.Custom(func(t *rapid.T) *traces.Trace {
		r := racer{drawer: newDrawer(t)}
		r.uniqueKeys = []string{"u"} // several may deadlock, which NoDeadlock allows and is slow
		r.failures, r.meddling, r.ring = r.oneIn(2), r.oneIn(2), r.oneIn(3)
		plan := append(r.settings(), r.enqueue(0), r.enqueue(0))
		roles := []func(int) []traces.Step{r.produce, r.produce, r.produce, r.work, r.work, r.work, r.work, r.rescue, r.prune, r.operate}
		// A TRUNCATE makes every session plan its queries again, so long races prune less often.
		r.pruneEvery = 1 + rounds/8
		for range rounds/2 + r.below(rounds/2) {
			for i, role := range roles {
				plan = append(plan, role(i+1)...)
			}
		}
		return &traces.Trace{Header: traces.Header{Mode: traces.Race}, Plan: plan}
	})
}

// A racer draws what each role does in one round. No client waits for anything
// while it has a transaction open, except within that transaction.
type racer struct {
	*drawer
	failures, meddling bool
	pruneEvery         int
}

func (r *racer) produce(client int) []traces.Step {
	if r.oneIn(2) {
		return []traces.Step{r.enqueue(client), r.enqueue(client)}
	}
	return r.transaction(client, r.enqueue(client), r.enqueue(client))
}

func (r *racer) transaction(client int, steps ...traces.Step) []traces.Step {
	switch r.below(6) {
	case 0:
		steps = slices.Insert(steps, 1, traces.Step{Do: traces.Reserve, Client: client})
	case 1, 2:
		// It is slow for as long as its client takes to place what others have committed.
		steps = append(steps, traces.Step{Do: r.early(), Client: client}, r.place(client))
	}
	steps = append(steps, traces.Step{Do: pick(r.drawer, traces.Commit, traces.Commit, traces.Commit, traces.Rollback), Client: client})
	name, isolation := r.newTx()
	for i := range steps {
		if steps[i].Do != traces.Place {
			steps[i].Tx = name
		}
		// A unique job would wait for its duplicate while holding an outcome.
		for at := range steps[i].Jobs {
			steps[i].Jobs[at].Unique, steps[i].Jobs[at].UntilEnded, steps[i].Jobs[at].Period = "", false, 0
		}
	}
	steps[0].Isolation = isolation
	return steps
}

func (r *racer) work(client int) []traces.Step {
	steps := []traces.Step{r.claim(client)}
	complete := traces.Step{Do: traces.Complete, Client: client}
	switch r.below(8) {
	case 1:
		return steps // and come back late
	case 2:
		steps = append(steps, traces.Step{Do: traces.Extend, Client: client})
	case 3:
		steps = append(steps, r.transaction(client, complete)...)
	case 4:
		steps = append(steps, r.transaction(client, complete, r.enqueue(client))...)
	case 5, 6:
		if r.failures {
			steps = append(steps, r.fail(client, traces.AsRetry, traces.AsRetry, traces.AsSnooze, traces.AsDead, traces.AsWait))
		}
	}
	return append(steps, complete)
}

func (r *racer) rescue(client int) []traces.Step {
	step := traces.Step{Do: pick(r.drawer, traces.Rescue, traces.Rescue, traces.Promote), Client: client}
	if r.oneIn(3 * r.pruneEvery) {
		step.Do = traces.Maintain
	}
	return []traces.Step{{Do: traces.Tick, Client: client, Seconds: pick(r.drawer, 10, 30, 30)}, step}
}

func (r *racer) prune(client int) []traces.Step {
	if !r.ring || !r.oneIn(r.pruneEvery) {
		// It works meanwhile, so that the prunes are spread over the whole race.
		return []traces.Step{{Do: traces.Claim, Client: client, Queue: r.queue()}, {Do: traces.Complete, Client: client}}
	}
	return []traces.Step{{Do: traces.Rotate, Client: client}, {Do: traces.Prune, Client: client}}
}

func (r *racer) operate(client int) []traces.Step {
	steps := []traces.Step{r.setShards(client)}
	if !r.meddling {
		return steps
	}
	for range 3 {
		s := traces.Step{Client: client, Job: max(1, r.jobs-int64(r.below(40)))}
		switch s.Do = pick(r.drawer, traces.Cancel, traces.Cancel, traces.Move, traces.Move, traces.Retry, traces.Redrive, traces.Callback, traces.SetQueue); s.Do {
		case traces.Move:
			s.Queue = r.queue()
		case traces.Callback:
			s.As = r.answer()
		case traces.SetQueue:
			s.Job, s.Queue, s.Strict = 0, r.queue(), r.oneIn(2)
		}
		steps = append(steps, s)
	}
	return steps
}
