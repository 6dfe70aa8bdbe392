package proptest

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/traces"
)

// limitRace has five workers compete for a few places, while an operator changes the limits.
func limitRace(t *rapid.T, index int) *traces.Trace {
	if index%5 == 4 {
		return crowdRace(t)
	}
	r := racer{drawer: newLimitDrawer(t), failures: true, pruneEvery: 4}
	r.uniqueKeys, r.meddling, r.ring = []string{"u"}, r.oneIn(2), r.oneIn(4)
	limits := func() traces.Limits {
		return []traces.Limits{
			{MaxRunning: 1 + r.below(3)}, {MaxRunningPerKey: 1 + r.below(2), Fair: r.oneIn(2)}, {Fair: true}, r.limits(),
		}[index%5]
	}
	plan := r.limitedSettings()
	for _, queue := range r.queues {
		backlog := traces.Step{Do: traces.Enqueue, Queue: queue}
		for range 30 {
			r.jobs++
			backlog.Jobs = append(backlog.Jobs, traces.NewJob{Job: r.jobs, Key: "a"})
		}
		plan = append(plan, r.setLimits(0, queue, limits()), backlog, r.enqueue(0))
	}
	change := func(client int) []traces.Step {
		if r.oneIn(2) {
			return r.operate(client)
		}
		return []traces.Step{r.setLimits(client, r.queue(), limits())}
	}
	roles := []func(int) []traces.Step{r.produce, r.work, r.work, r.hold, r.hold, r.hold, r.rescue, r.prune, change}
	for range shortRace/2 + r.below(shortRace/2) {
		for i, role := range roles {
			plan = append(plan, role(i+1)...)
		}
	}
	return &traces.Trace{Header: traces.Header{Mode: traces.Race}, Plan: plan}
}

// crowdRace has enough keys to be served in rounds, which the model does not have, and a few small tenants behind them all.
func crowdRace(t *rapid.T) *traces.Trace {
	const workers, perClaim = 3, 60
	d, keys := &drawer{t: t}, manyKeys(260)
	enqueue := func(n int, keys ...string) traces.Step {
		s := traces.Step{Do: traces.Enqueue, Queue: "q"}
		for i := range n {
			d.jobs++
			s.Jobs = append(s.Jobs, traces.NewJob{Job: d.jobs, Key: keys[i%len(keys)]})
		}
		return s
	}
	plan := []traces.Step{
		{Do: traces.KeepFinished, Seconds: harness.Forever}, {Do: traces.SetShards, Queue: "q", Width: pick(d, 1, 2)},
		d.setLimits(0, "q", traces.Limits{Fair: true, MaxRunningPerKey: pick(d, 0, 1, 2)}),
	}
	for range 18 {
		plan = append(plan, enqueue(len(keys), keys...))
	}
	plan = append(plan, enqueue(9, "a", "b", ""))
	for i := range int(d.jobs) / perClaim {
		client := 1 + i%workers
		plan = append(plan, traces.Step{Do: traces.Claim, Client: client, Queue: "q", Max: perClaim}, traces.Step{Do: traces.Complete, Client: client})
	}
	return &traces.Trace{Header: traces.Header{Mode: traces.Race}, Plan: plan}
}

// hold keeps its leases through a second claim, which waits behind the first one's rivals. So the history shows
// those leases to be live beside theirs.
func (r *racer) hold(client int) []traces.Step {
	s := r.claim(client)
	return []traces.Step{s, s, {Do: traces.Complete, Client: client}}
}

// limitWork has two or more real workers under limits, which change between the scenes and within one.
func limitWork(t *rapid.T, index int) *traces.Trace {
	d := &director{drawer: &drawer{t: t}}
	d.queues, d.keys, d.lease = []string{"q"}, []string{"", "a", "a", "b"}, 320
	d.add(traces.Step{Do: traces.KeepFinished, Seconds: harness.Forever}, traces.Step{Do: traces.SetShards, Queue: "q", Width: pick(d.drawer, 1, 2)})
	d.limit(d.eitherLimit(2))
	d.start(0)
	d.start(50)
	troubles := []func(*director){(*director).crash, (*director).cancelRunning, (*director).loseClaims, (*director).callBack, (*director).stopHard}
	troubles[index%len(troubles)](d)
	scenes := []func(*director){(*director).changeLimits, (*director).takeTurns, (*director).spendKeyTokens}
	scenes[index%len(scenes)](d)
	return &traces.Trace{Header: traces.Header{Mode: traces.Work}, Plan: d.plan}
}

func (d *director) limit(l traces.Limits) { d.add(d.setLimits(0, "q", l)) }

// ofKey draws an enqueue of jobs of one key, which do nothing but the given acts.
func (d *director) ofKey(key string, n int, acts string) traces.Step {
	s := traces.Step{Do: traces.Enqueue, Queue: "q"}
	for range n {
		d.jobs++
		s.Jobs = append(s.Jobs, traces.NewJob{Job: d.jobs, Key: key, Acts: acts})
	}
	return s
}

func (d *director) changeLimits() {
	d.limit(d.eitherLimit(2))
	s := d.ofKey("a", 6, "hold commit")
	d.add(s, d.ofKey("b", 2, "hold"), settle)
	for i, most := range []int{1, 3} {
		d.limit(d.eitherLimit(most))
		d.add(traces.Step{Do: traces.Release, Job: s.Jobs[i].Job}, settle)
	}
	d.add(releaseAll)
}

// takeTurns has a small tenant's jobs commit behind a backlog, while the queue's one place is taken.
func (d *director) takeTurns() {
	d.limit(traces.Limits{MaxRunning: 1, Fair: true})
	d.add(d.ofKey("a", 1, "hold"), settle, d.ofKey("a", 20, ""), d.ofKey("c", 2, ""), releaseAll, settle)
}

func (d *director) spendKeyTokens() {
	d.limit(traces.Limits{KeyRate: 20, KeyBurst: 1 + d.below(2), Fair: d.oneIn(2)})
	d.add(d.ofKey("a", 5, ""), d.ofKey("c", 3, ""), d.ofKey("", 3, ""), settle)
	d.add(slices.Repeat([]traces.Step{tickMillis(60), settle}, 3)...)
}
