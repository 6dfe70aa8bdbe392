package proptest

import (
	"fmt"
	"slices"

	"github.com/braid/braid/traces"
)

// A scene is a few steps that bring about a combination which single moves seldom would.
type scene struct {
	play func(*planner)
	// ring says that it needs slots to be pruned, and large that it has too many jobs for a long plan.
	ring, large bool
}

var (
	smallScenes = []scene{
		{play: (*planner).mixedLeases}, {play: (*planner).uniqueHandler}, {play: (*planner).strictHandler}, {play: (*planner).deadline},
		{play: (*planner).threeWidths}, {play: (*planner).rateLimit}, {play: (*planner).uniquePeriod}, {play: (*planner).moveQueue},
		{play: (*planner).deadLetters}, {play: (*planner).aging}, {play: (*planner).lateToken}, {play: (*planner).staleDuplicate},
		{play: (*planner).strictOff}, {play: (*planner).unlikeJobs}, {play: (*planner).openDuplicate},
		{play: (*planner).waitForAnswer}, {play: (*planner).backOff}, {play: (*planner).gapInARun},
	}
	commonScenes = slices.Concat(smallScenes, []scene{
		{play: (*planner).parkedPacks}, {play: (*planner).strays}, {play: (*planner).carry, ring: true},
		{play: (*planner).slowCommit}, {play: (*planner).splitKey}, {play: (*planner).frozenHandler},
	})
	// openings are taken in turn, so that every seed meets each of them early.
	openings = slices.Concat(
		commonScenes, []scene{{play: (*planner).fullPacks, large: true}, {play: (*planner).longStrictClaim, large: true}},
		commonScenes, []scene{{play: (*planner).heavyPacks}, {play: (*planner).pinnedSlot, ring: true}, {play: (*planner).manyKeys, large: true}},
		commonScenes, []scene{{play: (*planner).fullPacks, large: true}, {play: (*planner).dueBacklog, large: true}},
	)
)

// like enqueues n jobs that are alike, but for their keys if any are given, and returns the first's number.
func (p *planner) like(s traces.Step, n int, j traces.NewJob, keys ...string) int64 {
	s.Do = traces.Enqueue
	for i := range n {
		p.jobs++
		if j.Job = p.jobs; len(keys) > 0 {
			j.Key = keys[i%len(keys)]
		}
		s.Jobs = append(s.Jobs, j)
	}
	p.add(s)
	return s.Jobs[0].Job
}

func in(queue string) traces.Step { return traces.Step{Queue: queue} }

func tick(seconds int) traces.Step { return traces.Step{Do: traces.Tick, Seconds: seconds} }

func claim(queue string, most int) traces.Step {
	return traces.Step{Do: traces.Claim, Queue: queue, Max: most}
}

func do(action traces.Action, job int64) traces.Step { return traces.Step{Do: action, Job: job} }

func manyKeys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("k", i))
	}
	return keys
}

func (p *planner) strictQueue() string {
	queue := p.queue()
	if !p.oracle.State().Queue(queue).Strict {
		p.add(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: true, MoveOn: p.oneIn(3)})
	}
	return queue
}

// perhaps adds some steps half of the time.
func (p *planner) perhaps(steps ...traces.Step) {
	if p.oneIn(2) {
		p.add(steps...)
	}
}

// until moves the clock by so many seconds, and acts then. Half of the time it acts a second sooner too.
func (p *planner) until(seconds int, act func()) {
	if p.oneIn(2) {
		p.add(tick(seconds - 1))
		act()
		seconds = 1
	}
	p.add(tick(seconds))
	act()
}

func (p *planner) rescueNow() { p.add(traces.Step{Do: traces.Rescue}) }

// completeInTx runs meanwhile between a job's CompleteTx and its commit.
func (p *planner) completeInTx(job int64, meanwhile func()) {
	s := do(traces.Complete, job)
	s.Tx, s.Isolation = p.newTx()
	p.add(s)
	meanwhile()
	p.add(traces.Step{Do: traces.Commit, Tx: s.Tx})
}

// mixedLeases has a short lease expire behind a long one in the same lane, and rescues at each expiry.
func (p *planner) mixedLeases() {
	queue := p.queue()
	p.like(traces.Step{Queue: queue, SQL: true}, 3, traces.NewJob{}) // SQL's rotor is the clock
	for _, lease := range pick(p.drawer, []int{90, 30}, []int{90, 30, 90}, []int{30, 90, 30}) {
		p.add(traces.Step{Do: traces.Claim, Queue: queue, Seconds: lease})
	}
	p.until(30, p.rescueNow)
	p.until(60, p.rescueNow)
}

// uniqueHandler enqueues a job again once CompleteTx has ended it.
func (p *planner) uniqueHandler() {
	queue, job := p.queue(), traces.NewJob{Unique: "u", UntilEnded: true, Key: pick(p.drawer, p.keys...)}
	enqueue := func() int64 { return p.like(traces.Step{Queue: queue, SQL: p.oneIn(3)}, 1, job) }
	first := enqueue()
	p.add(claim(queue, 8))
	p.completeInTx(first, func() {
		if p.oneIn(2) {
			enqueue()
		}
	})
	p.perhaps(traces.Step{Do: traces.Maintain})
	enqueue()
}

// strictHandler has CompleteTx end a key's holder, with a line behind it.
func (p *planner) strictHandler() {
	queue := p.strictQueue()
	first := p.like(in(queue), 3+p.below(3), traces.NewJob{}, "a", "b")
	p.add(claim(queue, 8))
	p.completeInTx(first, func() { p.perhaps(pick(p.drawer, claim(queue, 2), do(traces.Complete, first+1))) })
	p.add(pick(p.drawer, do(traces.Complete, first+1), do(traces.Cancel, first+2), do(traces.Why, first+2), traces.Step{Do: traces.Maintain}), claim(queue, 2))
}

// deadline renews a lease until the job's time limit caps it.
func (p *planner) deadline() {
	queue, timeout := p.queue(), pick(p.drawer, 10, 19, 20, 21)
	job := p.like(in(queue), 1+p.below(2), traces.NewJob{Timeout: timeout, MaxAttempts: pick(p.drawer, 0, 1)})
	p.add(claim(queue, 8), tick(20), do(traces.Extend, job))
	p.until(10+min(timeout, 20), func() {
		p.perhaps(do(traces.Why, job))
		p.rescueNow()
	})
}

// threeWidths leaves the same keys unclaimed under three widths.
func (p *planner) threeWidths() {
	queue := p.queue()
	for _, width := range pick(p.drawer, []int{1, 2, 3}, []int{4, 2, 3}, []int{2, 6, 4}, []int{3, 4, 6}, []int{6, 1, 4}) {
		p.add(traces.Step{Do: traces.SetShards, Queue: queue, Width: width})
		p.like(in(queue), 2+p.below(3), traces.NewJob{}, pick(p.drawer, []string{"a", "b", "c", "d"}, []string{"d", "c", "", "a"})...)
	}
	p.add(claim(queue, 2), claim(queue, pick(p.drawer, 1, 3, 8)))
}

// rateLimit empties a bucket, and claims as each token comes.
func (p *planner) rateLimit() {
	s := traces.Step{Do: traces.Tune, Queue: p.queue(), Rate: pick(p.drawer, 0.25, 0.5, 0.5, 25), Burst: pick(p.drawer, 0, 2, 3)}
	p.add(s)
	p.like(in(s.Queue), 8, traces.NewJob{})
	p.add(claim(s.Queue, pick(p.drawer, 2, 8)), claim(s.Queue, 8))
	p.perhaps(do(traces.Why, p.jobs))
	p.until(pick(p.drawer, 2, 4, 20), func() { p.add(claim(s.Queue, 8)) })
	p.perhaps(traces.Step{Do: traces.Tune, Queue: s.Queue})
}

// uniquePeriod enqueues a job again within its period, whatever became of it, and as the next begins.
func (p *planner) uniquePeriod() {
	queue := p.queue()
	enqueue := func() { p.like(traces.Step{Queue: queue, SQL: p.oneIn(3)}, 1, traces.NewJob{Unique: "p", Period: 20}) }
	p.add(tick(5))
	enqueue()
	p.add(pick(p.drawer,
		[]traces.Step{claim(queue, 8), do(traces.Complete, p.jobs)}, []traces.Step{do(traces.Cancel, p.jobs), {Do: traces.Maintain}},
		[]traces.Step{claim(queue, 8), {Do: traces.Fail, As: traces.AsDead, Job: p.jobs}, do(pick(p.drawer, traces.Discard, traces.Redrive), p.jobs)},
	)...)
	enqueue()
	p.until(15, enqueue)
}

// moveQueue moves a queue that has jobs in every state.
func (p *planner) moveQueue() {
	p.queues = []string{"q", "r"}
	s := p.enqueue(0)
	p.add(s)
	first := p.like(in(s.Queue), 5, traces.NewJob{}, "a", "b", "a", "", "a")
	p.add(claim(s.Queue, 3), pick(p.drawer, traces.Step{Do: traces.Fail, As: traces.AsRetry, Job: first, Seconds: 10}, do(traces.Complete, first)))
	p.perhaps(traces.Step{Do: traces.SetShards, Queue: s.Queue, Width: p.width()})
	p.like(in(s.Queue), 3, traces.NewJob{}, "b", "a", "c")
	to := map[string]string{"q": "r", "r": "q"}[s.Queue]
	p.add(traces.Step{Do: traces.MoveQueue, From: s.Queue, Queue: to}, claim(to, 3))
}

// deadLetters keeps a dead job, which may hold a key, for just as long as its queue says.
func (p *planner) deadLetters() {
	queue := p.queue()
	first := p.like(in(queue), 2, traces.NewJob{Key: "a", MaxAttempts: 1})
	p.add(traces.Step{Do: traces.Tune, Queue: queue, KeepDead: 20}, claim(queue, 8), traces.Step{Do: traces.Fail, As: traces.AsRetry, Job: first})
	p.perhaps(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: p.oracle.State().Queue(queue).Strict, MoveOn: true})
	p.until(20, func() { p.add(traces.Step{Do: traces.Maintain}) })
}

// aging sets old jobs against urgent ones, and both against the release lane.
func (p *planner) aging() {
	queue := p.strictQueue()
	p.add(traces.Step{Do: traces.Tune, Queue: queue, Aging: 10})
	first := p.like(in(queue), 4, traces.NewJob{}, "a", "b")
	p.add(claim(queue, 8))
	p.like(in(queue), 3, traces.NewJob{Priority: pick(p.drawer, 2, 3, 4)})
	p.add(do(traces.Complete, first), do(traces.Complete, first+1), tick(pick(p.drawer, 9, 10, 19, 20, 30)))
	p.like(in(queue), 2, traces.NewJob{Priority: pick(p.drawer, 1, 1, 2)})
	p.add(claim(queue, 1), claim(queue, 1), claim(queue, 2))
}

// lateToken answers a callback around its job's CompleteTx.
func (p *planner) lateToken() {
	queue := p.queue()
	answer := traces.Step{Do: traces.Callback, Job: p.like(in(queue), 1, traces.NewJob{}), As: p.answer()}
	p.add(claim(queue, 8))
	p.perhaps(answer)
	p.completeInTx(answer.Job, func() { p.add(answer) })
	p.add(answer)
}

// staleDuplicate enqueues a unique job under a snapshot that misses part of its twin's life.
func (p *planner) staleDuplicate() {
	s, job := in(p.queue()), traces.NewJob{Unique: "v", UntilEnded: !p.oneIn(4)}
	first := p.like(s, 1, job)
	life := []traces.Step{claim(s.Queue, 8), do(traces.Complete, first), {Do: traces.Maintain}}[:1+p.below(3)]
	s.Tx, _ = p.newTx()
	p.add(slices.Insert(life, p.below(2), traces.Step{Do: traces.Begin, Tx: s.Tx, Isolation: pick(p.drawer, "repeatable read", "serializable")})...)
	p.like(s, 1, job)
	p.add(traces.Step{Do: traces.Commit, Tx: s.Tx})
}

// openDuplicate claims a unique job while the transaction that had its duplicate dropped is still open.
func (p *planner) openDuplicate() {
	s, job := in(p.queue()), traces.NewJob{Unique: "u", Key: pick(p.drawer, p.keys...)}
	p.like(s, 1, job)
	s.Tx, _ = p.newTx()
	p.like(s, 1, job)
	p.like(s, 1, traces.NewJob{})
	p.add(traces.Step{Do: traces.Reserve, Tx: s.Tx}, claim(s.Queue, 8), traces.Step{Do: pick(p.drawer, traces.Commit, traces.Rollback), Tx: s.Tx})
	p.add(tick(1), traces.Step{Do: traces.Promote})
}

// waitForAnswer has two jobs wait. One is answered, before or after, and the other runs out of time.
func (p *planner) waitForAnswer() {
	queue := p.queue()
	first := p.like(in(queue), 2, traces.NewJob{MaxAttempts: pick(p.drawer, 0, 0, 1)})
	wait := func(job int64) traces.Step {
		return traces.Step{Do: traces.Fail, As: traces.AsWait, Job: job, Seconds: 10}
	}
	answer := traces.Step{Do: traces.Callback, Job: first, As: p.answer()}
	p.add(claim(queue, 8), wait(first+1))
	p.add(pick(p.drawer, []traces.Step{wait(first), answer}, []traces.Step{answer, wait(first), do(traces.Why, first), {Do: traces.Maintain}})...)
	p.until(10, p.rescueNow)
	p.add(traces.Step{Do: traces.Callback, Job: first + 1, As: p.answer()}, claim(queue, 2))
}

// backOff schedules two jobs again. One falls due, and the other is hurried.
func (p *planner) backOff() {
	queue := p.queue()
	first := p.like(in(queue), 2, traces.NewJob{MaxAttempts: 2}, p.keys...)
	p.add(claim(queue, 8))
	for i, delay := range []int{10, 40} {
		p.add(traces.Step{Do: traces.Fail, As: pick(p.drawer, traces.AsRetry, traces.AsSnooze), Job: first + int64(i), Seconds: delay})
	}
	p.until(10, func() { p.add(traces.Step{Do: traces.Promote}) })
	p.add(do(traces.Retry, first+1), claim(queue, 2), traces.Step{Do: traces.Fail, As: traces.AsRetry, Job: first})
}

// frozenHandler has leases expire while a CompleteTx of one of them is open.
func (p *planner) frozenHandler() {
	queue := p.queue()
	s := do(traces.Complete, p.like(in(queue), 3, traces.NewJob{})+1)
	s.Tx, s.Isolation = p.newTx()
	p.add(claim(queue, 8), s, tick(1), do(traces.Extend, s.Job-1), tick(30), traces.Step{Do: traces.Rescue})
	p.add(traces.Step{Do: pick(p.drawer, traces.Commit, traces.Rollback), Tx: s.Tx}, traces.Step{Do: traces.Rescue})
}

// pinnedSlot prunes a slot of which an open transaction has an old snapshot, and then has that finish a carried job.
func (p *planner) pinnedSlot() {
	queue := p.queue()
	first := p.like(in(queue), 1, traces.NewJob{})
	s := do(traces.Complete, p.like(in(queue), 1, traces.NewJob{}))
	s.Tx, _ = p.newTx()
	p.add(claim(queue, 8), do(traces.Complete, first), do(traces.Extend, s.Job), tick(30))
	p.add(traces.Step{Do: traces.Begin, Tx: s.Tx, Isolation: "repeatable read"}, traces.Step{Do: traces.Rotate}, traces.Step{Do: traces.Prune})
	p.add(s, traces.Step{Do: traces.Commit, Tx: s.Tx}, traces.Step{Do: traces.Prune})
}

// gapInARun cancels a job behind a lane's head, so that one claim must step over it.
func (p *planner) gapInARun() {
	queue := p.queue()
	first := p.like(traces.Step{Queue: queue, SQL: true}, 5, traces.NewJob{}, pick(p.drawer, []string{""}, []string{"a"}, []string{"a", "b", "c"})...)
	p.add(do(traces.Cancel, first+1+int64(p.below(3))), claim(queue, pick(p.drawer, 3, 8)), claim(queue, 8))
}

// strictOff lets lines go, and may make the queue strict again before they are claimed.
func (p *planner) strictOff() {
	queue := p.strictQueue()
	p.like(in(queue), 7, traces.NewJob{}, "a", "b", "a")
	p.add(claim(queue, 8), traces.Step{Do: traces.SetQueue, Queue: queue})
	p.like(in(queue), 2, traces.NewJob{}, "a", "b")
	p.add(claim(queue, 1))
	p.perhaps(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: true}, claim(queue, 2), traces.Step{Do: traces.SetQueue, Queue: queue}, claim(queue, 8))
}

// unlikeJobs puts jobs with different options in one pack, and has them all enter again together.
func (p *planner) unlikeJobs() {
	s := traces.Step{Do: traces.Enqueue, Queue: p.queue()}
	for i := range 3 + p.below(3) {
		p.jobs++
		s.Jobs = append(s.Jobs, traces.NewJob{Job: p.jobs, MaxAttempts: i % 3, Timeout: pick(p.drawer, 0, 20), Unique: pick(p.drawer, "", "", "u", "v"), Bytes: i})
	}
	p.add(s, claim(s.Queue, 2), claim(s.Queue, 8), tick(30), traces.Step{Do: traces.Rescue}, claim(s.Queue, 8))
}
