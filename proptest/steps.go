package proptest

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// A plan has up to this many steps after its scene.
const longestPlan = 30

// StepPlans draws plans to be run one step at a time. It runs each on the model
// as it draws, so that most steps find a job in the state that they need.
func StepPlans() *rapid.Generator[*traces.Trace] {
	return rapid.Custom(func(t *rapid.T) *traces.Trace { return stepPlan(t, pick(&drawer{t: t}, openings...)) })
}

// stepPlan plays a scene on the empty queues, and goes on at random from the state that it left.
func stepPlan(t *rapid.T, opening scene) *traces.Trace {
	p := planner{drawer: newDrawer(t), oracle: harness.NewOracle()}
	p.ring = opening.ring || p.ring && !opening.large
	p.add(p.settings()...)
	lookBack := func() {}
	if p.oneIn(4) {
		lookBack = p.neighbour()
	}
	opening.play(&p)
	length := len(p.plan) + 2
	if !opening.large {
		length += p.below(longestPlan - 2)
	}
	for moves := p.moves(); len(p.plan) < length; {
		pick(p.drawer, moves...)()
	}
	lookBack()
	if p.oneIn(6) {
		p.plan = slices.Insert(p.plan, len(p.plan)-p.below(len(p.plan)/2), traces.Step{Do: traces.Inspect})
	}
	return &traces.Trace{Header: traces.Header{Mode: traces.Steps}, Plan: p.plan}
}

type planner struct {
	*drawer
	oracle *harness.Oracle
	plan   []traces.Step
	open   []string // transactions
	// refused counts the steps left out, so that a plan that can only wait still ends.
	refused int
}

// add appends steps. One that would wait for an open transaction slows the plan, and
// leaves the planner unsure of the state, so few of those are let through.
func (p *planner) add(steps ...traces.Step) {
	for _, s := range steps {
		if _, prompt := p.oracle.Do(s, nil); prompt || p.oneIn(8) || p.refused > longestPlan {
			p.plan = append(p.plan, s)
			continue
		}
		p.refused++
		p.oracle = harness.NewOracle()
		for _, kept := range p.plan {
			p.oracle.Do(kept, nil)
		}
	}
}

// moves lists what this plan may do, each as often as it should be drawn.
func (p *planner) moves() []func() {
	moves := slices.Concat(
		slices.Repeat([]func(){func() { p.add(p.enqueue(p.below(2))) }}, 3),
		slices.Repeat([]func(){func() { p.add(p.claim(0)) }}, 4),
		slices.Repeat([]func(){func() { p.withLease(traces.Step{Do: traces.Complete}) }}, 2),
	)
	for _, feature := range [][]func(){
		{p.tick, p.rescue, func() { p.withLease(traces.Step{Do: traces.Extend}) }},
		{p.tick, p.promote, func() { p.withLease(p.fail(0, traces.AsRetry, traces.AsRetry, traces.AsSnooze)) }},
		{p.revive, func() { p.withLease(p.fail(0, traces.AsDead)) }},
		{p.rescue, p.callback, func() { p.withLease(p.fail(0, traces.AsWait)) }},
		{p.cancel, p.move},
		{func() { p.add(p.setShards(p.below(2))) }, func() { p.add(p.setShards(2), p.enqueue(0)) }},
		{p.enqueueTx, p.endTx},
		{p.slowCommit, p.slowCommit, p.splitKey, func() { p.add(p.place(0)) }},
		{p.completeTx, p.endTx, p.beginTx, p.handler},
		{p.changeSettings},
		{func() { p.add(traces.Step{Do: traces.Restore}) }},
		{p.lateWorker},
		{p.duplicate},
		{p.why},
		{p.tick, p.tune},
	} {
		if p.oneIn(2) {
			moves = append(moves, feature...)
		}
	}
	again := pick(p.drawer, smallScenes...)
	moves = append(moves, func() { again.play(p) })
	if p.ring {
		moves = append(moves, p.turnRing, p.turnRing, p.pruneAround)
	}
	return moves
}

// job draws a job in one of the given states, or now and then in any.
func (p *planner) job(states ...model.JobState) int64 {
	if p.oneIn(6) {
		states = nil
	}
	if jobs := p.oracle.Jobs(states...); len(jobs) > 0 {
		return pick(p.drawer, jobs...)
	}
	return 0
}

func (p *planner) withJob(s traces.Step, states ...model.JobState) {
	if s.Job = p.job(states...); s.Job != 0 {
		p.add(s)
	}
}

// withLease acts on one running job, on a job's first lease, which may be long
// lost, or on all that the worker holds.
func (p *planner) withLease(s traces.Step) {
	switch p.below(6) {
	case 4:
		s.Lease = 1
		p.withJob(s, model.Running, model.Ready, model.Completed, model.Cancelled)
	case 5:
		p.add(s)
	default:
		p.withJob(s, model.Running)
	}
}

func (p *planner) tick() {
	p.add(traces.Step{Do: traces.Tick, Seconds: pick(p.drawer, 1, 10, 20, 29, 30, 60)})
}

func (p *planner) rescue() {
	if p.oneIn(2) {
		p.add(traces.Step{Do: traces.Tick, Seconds: 30})
	}
	p.add(traces.Step{Do: pick(p.drawer, traces.Rescue, traces.Rescue, traces.Maintain)})
}

// lateWorker has a worker return after its rescue, and perhaps after a prune.
func (p *planner) lateWorker() {
	s := traces.Step{Do: traces.Complete, Job: p.job(model.Running), Lease: 1}
	if s.Job == 0 {
		return
	}
	if p.oneIn(2) {
		if s = p.inTx(s); p.oneIn(3) {
			p.add(traces.Step{Do: traces.Begin, Tx: s.Tx, Isolation: s.Isolation})
		}
	}
	p.add(traces.Step{Do: traces.Tick, Seconds: 90}, traces.Step{Do: pick(p.drawer, traces.Rescue, traces.Maintain)}, s)
}

// duplicate enqueues a unique job twice, with part of the first's life between.
func (p *planner) duplicate() {
	queue, untilEnded := p.queue(), p.oneIn(2)
	enqueue := func() {
		p.jobs++
		job := traces.NewJob{Job: p.jobs, Unique: "u", UntilEnded: untilEnded}
		p.add(traces.Step{Do: traces.Enqueue, Queue: queue, SQL: p.oneIn(3), Jobs: []traces.NewJob{job}})
	}
	enqueue()
	life := []traces.Step{{Do: traces.Claim, Queue: queue, Max: 8}, {Do: pick(p.drawer, traces.Complete, traces.Cancel), Job: p.jobs}}
	if p.oneIn(3) {
		life[1] = traces.Step{Do: traces.Fail, As: traces.AsDead, Job: p.jobs}
		life = append(life, traces.Step{Do: traces.Redrive, Job: p.jobs})
	} else if to := p.queue(); to != queue {
		life = append([]traces.Step{{Do: traces.Move, Job: p.jobs, Queue: to}, {Do: traces.Claim, Queue: to, Max: 8}}, life[1])
		queue = pick(p.drawer, queue, to)
	}
	p.add(life[:p.below(len(life)+1)]...)
	enqueue()
}

func (p *planner) promote() {
	if len(p.oracle.Jobs(model.Scheduled)) > 0 && p.oneIn(2) {
		p.withJob(traces.Step{Do: traces.Retry}, model.Scheduled)
		return
	}
	p.add(traces.Step{Do: pick(p.drawer, traces.Promote, traces.Maintain)})
}

func (p *planner) revive() {
	if len(p.oracle.Jobs(model.Dead)) == 0 {
		p.withJob(traces.Step{Do: traces.Fail, As: traces.AsDead}, model.Running)
	}
	p.withJob(traces.Step{Do: pick(p.drawer, traces.Redrive, traces.Redrive, traces.Discard)}, model.Dead)
}

func (p *planner) callback() {
	job := p.job(model.Waiting, pick(p.drawer, model.Waiting, model.Running))
	for again := job != 0; again; again = p.oneIn(3) {
		p.add(traces.Step{Do: traces.Callback, Job: job, As: p.answer()})
	}
}

func (p *planner) cancel() {
	p.withJob(traces.Step{Do: traces.Cancel}, model.Scheduled, model.Ready, model.Blocked, model.Running, model.Waiting, model.Dead)
}

func (p *planner) move() {
	if len(p.queues) > 1 {
		p.withJob(traces.Step{Do: traces.Move, Queue: p.queue()}, model.Scheduled, model.Ready, model.Blocked)
	}
}

func (p *planner) why() {
	p.withJob(traces.Step{Do: traces.Why}, pick(p.drawer, model.Scheduled, model.Ready, model.Running), model.Blocked, model.Waiting, model.Dead)
}

// tune draws rates that floating point holds exactly.
func (p *planner) tune() {
	s := traces.Step{Do: traces.Tune, Queue: p.queue(), Aging: pick(p.drawer, 0, 10, 30), KeepDead: pick(p.drawer, 0, 0, 30)}
	if p.oneIn(2) {
		s.Rate, s.Burst = pick(p.drawer, 0.25, 0.5, 2, 25), pick(p.drawer, 0, 2, 3)
	}
	p.add(s)
}

func (p *planner) changeSettings() {
	switch queue := p.queue(); {
	case p.oracle.State().Queue(queue).Paused:
		p.add(traces.Step{Do: traces.Resume, Queue: queue})
	case p.oneIn(4):
		p.add(traces.Step{Do: traces.Pause, Queue: queue})
	default:
		p.add(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: !p.oneIn(3), MoveOn: p.oneIn(3)})
	}
}

func (p *planner) turnRing() {
	if !p.oneIn(4) {
		p.add(traces.Step{Do: traces.Rotate})
	}
	if !p.oneIn(3) {
		p.add(traces.Step{Do: traces.Prune})
	}
}

// pruneAround lets something happen between prune's check and its TRUNCATE.
func (p *planner) pruneAround() {
	if p.oneIn(2) {
		p.enqueueTx()
	}
	p.add(traces.Step{Do: traces.Rotate}, traces.Step{Do: traces.PruneCheck})
	pick(p.drawer, p.endTx, p.endTx, p.cancel, p.rescue, func() { p.add(p.claim(0)) })()
	p.add(traces.Step{Do: traces.PruneTruncate})
}

// inTx puts a step in an open transaction, or in a new one.
func (p *planner) inTx(s traces.Step) traces.Step {
	if len(p.open) > 2 || len(p.open) > 0 && p.oneIn(2) {
		s.Tx = pick(p.drawer, p.open...)
		return s
	}
	s.Tx, s.Isolation = p.newTx()
	p.open = append(p.open, s.Tx)
	return s
}

func (p *planner) beginTx() { p.add(p.inTx(traces.Step{Do: traces.Begin})) }

func (p *planner) enqueueTx() { p.add(p.inTx(p.enqueue(p.below(2)))) }

// slowCommit lets another producer overtake a commit that has begun, perhaps across a change
// of width. If that one is placed first, the slow one arrives late.
func (p *planner) slowCommit() {
	first, other := p.enqueue(0), p.enqueue(1)
	first.Tx, first.Isolation = p.newTx()
	other.Queue = first.Queue
	widen := func() {
		if p.oneIn(2) {
			p.add(traces.Step{Do: traces.SetShards, Queue: first.Queue, Width: p.width()})
		}
	}
	p.add(first, traces.Step{Do: p.early(), Tx: first.Tx})
	widen()
	p.add(other)
	widen()
	if !p.oneIn(4) {
		look := pick(p.drawer, p.place, p.claim)(0)
		look.Queue = first.Queue
		p.add(look)
	}
	if p.oneIn(3) {
		more := p.enqueue(0)
		more.Queue, more.Tx = first.Queue, first.Tx
		p.add(more)
	}
	p.add(traces.Step{Do: traces.Commit, Tx: first.Tx})
}

// splitKey has a key's jobs overtake its slow commit, on two shards. The barrier then
// meets stamps and places that are in different orders.
func (p *planner) splitKey() {
	queue, key := p.queue(), pick(p.drawer, "a", "b", "c", "d")
	from := p.oracle.State().Queue(queue).Width
	at := slices.IndexFunc(p.widths, func(w int) bool { return model.ShardOf(key, w) != model.ShardOf(key, from) })
	if at < 0 {
		return
	}
	enqueue := func(tx string) traces.Step {
		p.jobs++
		return traces.Step{Do: traces.Enqueue, Tx: tx, Queue: queue, Jobs: []traces.NewJob{{Job: p.jobs, Key: key}}}
	}
	tx, _ := p.newTx()
	p.add(enqueue(tx), traces.Step{Do: p.early(), Tx: tx})
	for _, width := range []int{p.widths[at], from}[:1+p.below(2)] {
		p.add(traces.Step{Do: traces.SetShards, Queue: queue, Width: width}, enqueue(""))
	}
	p.add(traces.Step{Do: traces.Place, Queue: queue}, traces.Step{Do: traces.Commit, Tx: tx})
}

func (p *planner) completeTx() { p.withLease(p.inTx(traces.Step{Do: traces.Complete})) }

// handler completes a job in a transaction that ends at once.
func (p *planner) handler() {
	s := traces.Step{Do: traces.Complete, Job: p.job(model.Running)}
	if s.Job != 0 {
		s.Tx, s.Isolation = p.newTx()
		p.add(s, traces.Step{Do: traces.Commit, Tx: s.Tx})
	}
}

func (p *planner) endTx() {
	if len(p.open) == 0 {
		return
	}
	at := p.below(len(p.open))
	name := p.open[at]
	if p.oneIn(2) {
		p.add(traces.Step{Do: p.early(), Tx: name})
		if p.oneIn(3) {
			return
		}
	}
	p.open = slices.Delete(p.open, at, at+1)
	p.add(traces.Step{Do: pick(p.drawer, traces.Commit, traces.Commit, traces.Rollback), Tx: name})
}
