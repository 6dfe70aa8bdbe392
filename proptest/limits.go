package proptest

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// limitScenes are taken in turn. Each sets the limits that it is about, and the plan goes on from what it left.
var limitScenes = []scene{
	{play: (*planner).fullQueue}, {play: (*planner).fullKey}, {play: (*planner).agedBacklog}, {play: (*planner).backlog},
	{play: (*planner).keyRate}, {play: (*planner).splitLine}, {play: (*planner).staleWorker}, {play: (*planner).changedLimit},
	{play: (*planner).openCompletion}, {play: (*planner).changedLines}, {play: (*planner).lateTenant}, {play: (*planner).movedLines},
	{play: (*planner).fullKey}, {play: (*planner).prunedLeases, ring: true}, {play: (*planner).longBacklog, large: true},
}

// limitPlan is stepPlan for queues that have limits, or are fair.
func limitPlan(t *rapid.T, opening scene) *traces.Trace {
	p := planner{drawer: newLimitDrawer(t), oracle: harness.NewOracle()}
	p.ring = opening.ring
	p.add(p.limitedSettings()...)
	if p.oneIn(3) {
		p.limitedNeighbour()
	}
	opening.play(&p)
	length := len(p.plan) + 2
	if !opening.large {
		length += p.below(longestPlan * 2 / 3)
	}
	moves := p.moves()
	for range len(moves) / 8 {
		moves = append(moves, func() { p.add(p.setLimits(0, p.queue(), p.limits())) }, p.why)
	}
	for len(p.plan) < length {
		pick(p.drawer, moves...)()
	}
	p.perhaps(traces.Step{Do: traces.Inspect})
	return &traces.Trace{Header: traces.Header{Mode: traces.Steps}, Plan: p.plan}
}

func newLimitDrawer(t *rapid.T) *drawer {
	d := newDrawer(t)
	d.keys, d.bulk = pick(d, []string{"a", "a", "b"}, []string{"a", "a", "a", "b", "c", ""}, []string{"", "", "a", "b", "c", "d"}), false
	return d
}

// limitedSettings leaves most queues not strict, since a key that is strict never reaches a limit.
func (d *drawer) limitedSettings() []traces.Step {
	return slices.DeleteFunc(d.settings(), func(s traces.Step) bool { return s.Strict && !d.oneIn(5) })
}

// limits draws rates that floating point holds exactly.
func (d *drawer) limits() traces.Limits {
	l := traces.Limits{MaxRunning: pick(d, 0, 0, 1, 2, 3, 5), MaxRunningPerKey: pick(d, 0, 0, 1, 1, 2), Fair: d.oneIn(2)}
	if d.oneIn(5) {
		l.KeyRate, l.KeyBurst = pick(d, 0.25, 0.5, 2, 25), pick(d, 0, 2, 3)
	}
	return l
}

func (d *drawer) setLimits(client int, queue string, l traces.Limits) traces.Step {
	return traces.Step{Do: traces.SetLimits, Client: client, Queue: queue, Limits: l}
}

func (p *planner) limited(l traces.Limits) string {
	queue := p.queue()
	p.add(p.setLimits(0, queue, l))
	return queue
}

// eitherLimit limits the queue, or each of its keys.
func (d *drawer) eitherLimit(most int) traces.Limits {
	return pick(d, traces.Limits{MaxRunning: most}, traces.Limits{MaxRunningPerKey: most}, traces.Limits{MaxRunningPerKey: most, Fair: true})
}

// limitedNeighbour gives another queue leases, turns and spent tokens, under the keys that the plan's own jobs have.
func (p *planner) limitedNeighbour() {
	const queue = "n"
	p.add(p.setLimits(0, queue, traces.Limits{MaxRunning: 4, MaxRunningPerKey: 1, KeyRate: 0.25, Fair: true}))
	p.like(in(queue), 5, traces.NewJob{}, "a", "a", "b", "b", "c")
	p.add(traces.Step{Do: traces.Claim, Client: 3, Queue: queue, Max: 8, Seconds: 90})
}

// anyEnding ends a running job's attempt in one of the ways that there are.
func (p *planner) anyEnding() {
	pick(p.drawer,
		func() { p.withJob(traces.Step{Do: traces.Complete}, model.Running) },
		func() { p.withJob(traces.Step{Do: traces.Cancel}, model.Running) },
		func() { p.withJob(p.fail(0, traces.AsRetry, traces.AsSnooze), model.Running) },
		func() { p.withJob(p.fail(0, traces.AsDead, traces.AsWait), model.Running) },
		func() { p.add(tick(30), do(traces.Rescue, 0)) },
		p.handler,
	)()
}

// refill claims more than there is room for, after each of a few endings.
func (p *planner) refill(queue string) {
	p.add(claim(queue, 8))
	for range 3 {
		p.withJob(do(traces.Why, 0), model.Ready)
		p.anyEnding()
		p.add(claim(queue, pick(p.drawer, 1, 2, 8)))
	}
}

func (p *planner) fullQueue() {
	queue := p.limited(traces.Limits{MaxRunning: 1 + p.below(3), Fair: p.oneIn(3)})
	p.like(in(queue), 7, traces.NewJob{}, p.keys...)
	p.refill(queue)
}

// fullKey has other keys, and jobs with none, behind more jobs of one key than may run.
func (p *planner) fullKey() {
	queue := p.limited(traces.Limits{MaxRunningPerKey: 1 + p.below(2), MaxRunning: pick(p.drawer, 0, 0, 4), Fair: p.oneIn(3)})
	p.like(in(queue), 5, traces.NewJob{}, "a")
	p.like(in(queue), 6, traces.NewJob{Priority: pick(p.drawer, 0, 0, 1, 3)}, "b", "a", "", "b", "", "b")
	p.refill(queue)
}

// staleWorker has a lease expire, be rescued, and be reported by its worker while the next attempt runs.
func (p *planner) staleWorker() {
	queue := p.limited(p.eitherLimit(1))
	job := p.like(in(queue), 1, traces.NewJob{}, "a")
	p.add(claim(queue, 1), tick(30))
	p.perhaps(p.enqueue(0), claim(queue, 2))
	p.add(do(traces.Rescue, 0), claim(queue, 2))
	p.like(in(queue), 2, traces.NewJob{}, "a")
	late := pick(p.drawer, do(traces.Complete, job), p.fail(0, traces.AsRetry, traces.AsDead))
	late.Job, late.Lease = job, 1
	p.add(late, claim(queue, 2))
}

func (p *planner) openCompletion() {
	queue := p.limited(p.eitherLimit(1))
	job := p.like(in(queue), 3, traces.NewJob{}, "a")
	tx, isolation := p.newTx()
	p.add(claim(queue, 2), traces.Step{Do: traces.Complete, Job: job, Tx: tx, Isolation: isolation}, claim(queue, 2))
	p.add(traces.Step{Do: pick(p.drawer, traces.Commit, traces.Rollback), Tx: tx}, claim(queue, 2))
}

// changedLimit has leases begin under one limit or none, and outlast it.
func (p *planner) changedLimit() {
	queue := p.queue()
	p.like(in(queue), 10, traces.NewJob{}, "a", "a", "b")
	for _, most := range []int{pick(p.drawer, 0, 3), 1 + p.below(2), pick(p.drawer, 0, 4), 3} {
		p.add(p.setLimits(0, queue, p.eitherLimit(most)), claim(queue, 3))
		p.perhaps(do(traces.Complete, p.job(model.Running)), claim(queue, 2))
	}
}

func (p *planner) keyRate() {
	l := traces.Limits{KeyRate: pick(p.drawer, 0.25, 0.5), KeyBurst: pick(p.drawer, 0, 2), MaxRunningPerKey: pick(p.drawer, 0, 0, 3), Fair: p.oneIn(3)}
	queue := p.limited(l)
	p.like(in(queue), 11, traces.NewJob{}, "a", "a", "a", "b", "", "")
	p.add(claim(queue, 8))
	p.withJob(do(traces.Why, 0), model.Ready)
	p.until(int(1/l.KeyRate), func() { p.add(claim(queue, 8)) })
	p.add(tick(20), claim(queue, 8))
}

// serve runs a queue's jobs a few at a time.
func (p *planner) serve(queue string, claims, most int) {
	for range claims {
		p.add(claim(queue, most), do(traces.Complete, 0))
	}
}

// backlog has small tenants behind a large one, all waiting before the first claim.
func (p *planner) backlog() {
	queue, large := p.queue(), pick(p.drawer, "a", "a", "")
	fair := p.setLimits(0, queue, traces.Limits{Fair: true, MaxRunning: pick(p.drawer, 0, 2)})
	p.perhaps(fair)
	p.like(in(queue), 14+p.below(10), traces.NewJob{}, large)
	p.like(in(queue), 2+p.below(3), traces.NewJob{}, "b", pick(p.drawer, "c", ""))
	p.add(fair)
	p.serve(queue, 2, 1)
	p.withJob(do(traces.Why, 0), model.Ready)
	p.serve(queue, 4, pick(p.drawer, 1, 2, 3))
}

// lateTenant has a key come, go and come again while two others are being served.
func (p *planner) lateTenant() {
	queue := p.limited(traces.Limits{Fair: true})
	p.like(in(queue), 20, traces.NewJob{}, pick(p.drawer, []string{"a"}, []string{"a", "b"}, []string{"a", "a", "a", "b"})...)
	for range 2 {
		p.serve(queue, 2, 1+p.below(2))
		p.like(in(queue), 1+p.below(2), traces.NewJob{Priority: pick(p.drawer, 0, 0, 0, 1, 3)}, "c")
	}
	p.serve(queue, 3, 1)
}

// agedBacklog has one key's jobs at several priorities, of which the lower have waited.
func (p *planner) agedBacklog() {
	queue := p.limited(traces.Limits{MaxRunningPerKey: pick(p.drawer, 2, 3), Fair: p.oneIn(2)})
	p.like(in(queue), 6, traces.NewJob{Priority: 3}, "a")
	p.add(tick(59))
	p.like(in(queue), 6, traces.NewJob{Priority: pick(p.drawer, 1, 2)}, "a")
	for _, seconds := range []int{1, 60} {
		p.add(tick(seconds))
		p.serve(queue, 2, 1)
	}
	p.add(claim(queue, 8))
}

// splitLine has a key's jobs on several shards, behind a key that is full.
func (p *planner) splitLine() {
	queue := p.limited(traces.Limits{MaxRunningPerKey: 3, Fair: p.oneIn(2)})
	p.like(in(queue), 5, traces.NewJob{}, "a")
	for range 3 {
		p.add(traces.Step{Do: traces.SetShards, Queue: queue, Width: pick(p.drawer, 1, 2, 3, 4, 6)})
		p.like(in(queue), 2, traces.NewJob{}, "b", "c")
	}
	p.add(claim(queue, pick(p.drawer, 8, 12)))
}

// longBacklog spans packs, and is more than a claim looks through before it turns to its index of keys.
func (p *planner) longBacklog() {
	queue := p.queue()
	p.like(in(queue), 150+p.below(70), traces.NewJob{}, pick(p.drawer, []string{"a"}, []string{"a", "b"})...)
	for _, fair := range pick(p.drawer, []bool{true, false, true}, []bool{false, true, false}) {
		l := traces.Limits{Fair: fair, MaxRunningPerKey: pick(p.drawer, 1, 2, 3)}
		if fair && p.oneIn(2) {
			l.MaxRunningPerKey = 0
		}
		late := p.like(in(queue), 5, traces.NewJob{}, "c", "d", "")
		p.add(p.setLimits(0, queue, l), claim(queue, pick(p.drawer, 1, 4, 8)))
		p.perhaps(do(traces.Cancel, late+int64(p.below(5))))
		p.serve(queue, 2, pick(p.drawer, 1, 3, 8))
	}
	p.add(p.setLimits(0, queue, traces.Limits{Fair: p.oneIn(2)})) // or the drain would take a few jobs at a time
}

// withLines leaves jobs of two keys parked or passed over, with later ones of those keys behind them.
func (p *planner) withLines() string {
	queue := p.queue()
	p.add(p.anyMode(queue)...)
	p.like(in(queue), 7, traces.NewJob{}, "a", "a", "a", "b", "a", "b", "c")
	p.add(claim(queue, 3))
	p.like(in(queue), 3, traces.NewJob{}, "a", "b", "d")
	return queue
}

// anyMode makes a queue plain, strict, limited or fair.
func (p *planner) anyMode(queue string) []traces.Step {
	strict := traces.Step{Do: traces.SetQueue, Queue: queue, Strict: p.oneIn(4)}
	if strict.Strict {
		return []traces.Step{p.setLimits(0, queue, traces.Limits{MaxRunning: pick(p.drawer, 0, 3)}), strict}
	}
	l := pick(p.drawer, traces.Limits{}, traces.Limits{MaxRunningPerKey: 1}, traces.Limits{Fair: true}, traces.Limits{MaxRunningPerKey: 2, Fair: true})
	return []traces.Step{strict, p.setLimits(0, queue, l)}
}

func (p *planner) changedLines() {
	queue := p.withLines()
	for range 3 {
		p.add(p.anyMode(queue)...)
		p.add(claim(queue, 1+p.below(3)))
		p.perhaps(do(traces.Complete, 0))
	}
}

func (p *planner) movedLines() {
	queue := p.withLines()
	p.withJob(do(traces.Cancel, 0), model.Ready, model.Blocked)
	p.withJob(traces.Step{Do: traces.Move, Queue: "s"}, model.Ready, model.Blocked)
	p.perhaps(traces.Step{Do: traces.MoveQueue, From: queue, Queue: "s"})
	p.add(do(traces.Complete, 0), claim(queue, 3), claim("s", 3))
}

// prunedLeases has a lease carried to another slot, and an ended one pruned, between two counts.
func (p *planner) prunedLeases() {
	queue := p.limited(p.eitherLimit(2))
	ended := p.like(in(queue), 1, traces.NewJob{}, "a")
	p.like(in(queue), 1, traces.NewJob{}, "a")
	p.add(traces.Step{Do: traces.Claim, Queue: queue, Max: 2, Seconds: 90}, do(traces.Complete, ended), tick(30), do(traces.Rotate, 0), do(traces.Prune, 0))
	p.like(in(queue), 3, traces.NewJob{}, "a")
	p.add(claim(queue, 3))
}
