package proptest

import (
	"slices"

	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// These scenes reach what the engine does only for packs, slots or many jobs.

// parkedPacks has a claim find whole packs of a held key, and then takes single jobs out of their rows.
func (p *planner) parkedPacks() {
	queue := p.strictQueue()
	first := p.like(in(queue), 2, traces.NewJob{Key: "a"})
	for range 4 {
		p.like(in(queue), 2+p.below(3), traces.NewJob{Key: "a"})
	}
	p.like(in(queue), 2, traces.NewJob{}, "a", pick(p.drawer, "a", "b"))
	p.add(claim(queue, 1), claim(queue, 1))
	p.withJob(traces.Step{Do: pick(p.drawer, traces.Cancel, traces.Why)}, model.Blocked)
	p.add(do(traces.Complete, first), claim(queue, 1), do(traces.Complete, first+1), claim(queue, 1))
}

// strays loses the stamps of the only jobs that have no place, so that they lose no order.
func (p *planner) strays() {
	queue := p.queue()
	p.like(in(queue), 2, traces.NewJob{}, p.keys...)
	p.like(in(queue), 1, traces.NewJob{}, p.keys...)
	p.add(traces.Step{Do: traces.LoseStamps}, claim(queue, 2), tick(1), traces.Step{Do: traces.Maintain})
}

// carry prunes a slot in which one pack has ended and another has partly, under one receipt.
func (p *planner) carry() {
	queue := p.queue()
	p.add(traces.Step{Do: traces.SetShards, Queue: queue, Width: 1})
	ended, partly := p.like(in(queue), 1, traces.NewJob{}), p.like(in(queue), 4, traces.NewJob{})
	p.add(claim(queue, 4), do(traces.Complete, ended), do(traces.Complete, partly), tick(pick(p.drawer, 29, 30, 30)), traces.Step{Do: traces.Rotate}, traces.Step{Do: traces.Prune})
	if p.oneIn(2) {
		p.completeInTx(partly+1, func() {})
	}
	p.add(do(pick(p.drawer, traces.Complete, traces.Extend), partly+2), claim(queue, 2), traces.Step{Do: traces.Rescue})
}

// fullPacks claims up to the end of a pack of 100, give or take a job, and has more than a pack enter again.
func (p *planner) fullPacks() {
	queue := p.queue()
	p.add(traces.Step{Do: traces.SetShards, Queue: queue, Width: 1})
	first := p.like(in(queue), 102+p.below(10), traces.NewJob{})
	p.add(do(traces.Cancel, first+98+int64(p.below(4))), claim(queue, 99+p.below(3)), claim(queue, 8), tick(30), traces.Step{Do: traces.Rescue}, claim(queue, 110))
}

// heavyPacks fills packs by their bytes.
func (p *planner) heavyPacks() {
	queue := p.queue()
	p.add(traces.Step{Do: traces.SetShards, Queue: queue, Width: 1})
	p.like(in(queue), 12, traces.NewJob{Bytes: pick(p.drawer, 700, 1000, 1400)})
	p.like(in(queue), 2, traces.NewJob{Bytes: pick(p.drawer, 1600, 9000)})
	p.add(claim(queue, 5), claim(queue, 20), tick(30), traces.Step{Do: traces.Rescue})
}

// longStrictClaim takes more from a strict queue's two lanes than one turn allows.
func (p *planner) longStrictClaim() {
	queue := p.strictQueue()
	p.add(traces.Step{Do: traces.SetShards, Queue: queue, Width: 2})
	keys := manyKeys(600)
	shard := func(n int) []string {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return model.ShardOf(key, 2) != n })
	}
	long := shard(0)[:262]
	if p.oneIn(2) {
		long[1] = long[0]
	}
	p.like(in(queue), len(long)+4, traces.NewJob{}, append(long, shard(1)...)...)
	p.add(claim(queue, 262+p.below(3)))
}

// manyKeys holds so many keys through small steps that their list is filed.
func (p *planner) manyKeys() {
	queue := p.strictQueue()
	first := p.like(in(queue), 100, traces.NewJob{}, manyKeys(98)...)
	p.add(claim(queue, 98))
	for i := range int64(18) {
		p.add(do(traces.Complete, first+97-i))
	}
	p.add(claim(queue, 1), do(traces.Complete, first), do(traces.Complete, first+2), claim(queue, 2), traces.Step{Do: traces.Maintain})
}

// dueBacklog has enough jobs fall due at once to be put on the agenda.
func (p *planner) dueBacklog() {
	queue := p.queue()
	p.like(in(queue), 500+p.below(3), traces.NewJob{Delay: 10})
	p.add(tick(10), traces.Step{Do: traces.Maintain})
}
