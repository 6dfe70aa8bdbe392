package proptest

import (
	"pgregory.net/rapid"

	"github.com/braid/braid/traces"
)

// neighbour gives another queue a job in every state, at the places and with the keys that a plan's own jobs
// will have. A statement that forgets to name its lane or its queue then reads them, or harms them.
// It returns the steps that find out whether they were harmed.
func (p *planner) neighbour() (lookBack func()) {
	const queue, waitFor = "n", 600
	p.add(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: true})
	first := p.like(in(queue), 9, traces.NewJob{}, "a", "b", "c", "d", "", "")
	p.add(traces.Step{Do: traces.Claim, Queue: queue, Max: 8, Seconds: 90})
	fates := []traces.Step{
		{Do: traces.Fail, As: traces.AsWait, Seconds: waitFor}, {Do: traces.Fail, As: traces.AsWait, Seconds: waitFor},
		{Do: traces.Fail, As: traces.AsRetry, Seconds: waitFor}, {Do: traces.Fail, As: traces.AsDead}, {Do: traces.Extend}, {Do: traces.Complete},
	}
	var answers []traces.Step
	for i, s := range rapid.Permutation(fates).Draw(p.t, "fates") {
		s.Job = first + int64(i)
		if p.add(s); s.As == traces.AsWait {
			answers = append(answers, traces.Step{Do: traces.Callback, Job: s.Job, As: p.answer()})
		}
	}
	return func() { p.add(answers...) }
}
