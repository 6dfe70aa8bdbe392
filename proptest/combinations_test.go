package proptest_test

import (
	"cmp"
	"slices"
	"strings"

	"github.com/braid/braid/traces"
)

// A tracked job is what a step plan and its history have shown of it so far.
type tracked struct {
	traces.NewJob
	shown traces.Job
	// width routed it, and is 0 once it has been claimed. The rest are of its latest claim.
	width, shard, lease, expires int
	laneSeq                      int64
	strict                       bool
}

// A tracker counts the features that met in one step plan.
type tracker struct {
	reach
	jobs     map[int64]*tracked
	settings map[string]traces.Step
	now      int
	// freed are the queues and unique keys of the jobs that CompleteTx has ended.
	freed map[[2]string]bool
}

func (r reach) addCombinations(t *traces.Trace) {
	k := tracker{reach: r, jobs: map[int64]*tracked{}, settings: map[string]traces.Step{}, freed: map[[2]string]bool{}}
	ops := map[int][]traces.Op{}
	for _, op := range t.History {
		ops[op.Step] = append(ops[op.Step], op)
	}
	for i, s := range t.Plan {
		k.begin(s)
		for _, op := range ops[i+1] {
			if op.Result == traces.OK {
				k.answer(s, op)
			}
		}
	}
}

func (k *tracker) begin(s traces.Step) {
	q := k.settings[s.Queue]
	switch s.Do {
	case traces.Tick:
		k.now += s.Seconds
	case traces.SetShards:
		q.Width = s.Width
	case traces.SetQueue:
		q.Strict = s.Strict
	case traces.Tune:
		q.Rate = s.Rate
	case traces.Inspect:
		k.note("inspect", true)
	case traces.LoseStamps:
		k.note("packs that lost their stamps", len(k.matching(func(j *tracked) bool { return j.shown.State == "ready" })) > 0)
	}
	k.settings[s.Queue] = q
	for _, j := range s.Jobs {
		j.Queue = cmp.Or(j.Queue, s.Queue)
		k.jobs[j.Job] = &tracked{NewJob: j, width: max(k.settings[j.Queue].Width, 1)}
	}
}

func (k *tracker) matching(match func(*tracked) bool) (jobs []*tracked) {
	for _, j := range k.jobs {
		if match(j) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (k *tracker) answer(s traces.Step, op traces.Op) {
	k.note("MoveQueue", s.Do == traces.MoveQueue && op.Op == traces.Move && len(op.Jobs) > 1)
	k.note("a dead job that maintenance discarded", s.Do == traces.Maintain && op.Op == traces.Discard)
	k.note("why", op.Op == traces.Why)
	if op.Op == traces.Claim {
		k.claim(s, op)
	}
	for _, named := range op.Jobs {
		switch j := k.jobs[named.Job]; op.Op {
		case traces.Observe:
			k.note("a deadline that passed", strings.Count(named.Detail, "(deadline)") > strings.Count(j.shown.Detail, "(deadline)"))
			j.shown = named
		case traces.Enqueue:
			name := [2]string{j.Queue, j.Unique}
			k.note("a unique job enqueued again after its CompleteTx", k.freed[name] && !named.Refused)
			k.note("a duplicate within a period", j.Period > 0 && named.Refused)
			delete(k.freed, name)
		case traces.Complete:
			k.note("a strict key with CompleteTx", s.Tx != "" && j.strict && j.Key != "")
			if s.Tx != "" && j.UntilEnded {
				k.note("a unique job with CompleteTx", true)
				k.freed[[2]string{j.Queue, j.Unique}] = true
			}
		case traces.Rescue:
			k.note("a rescue behind a longer lease in its lane", len(k.matching(func(o *tracked) bool {
				return o.shown.State == "running" && o.shown.Queue == j.shown.Queue && o.Priority == j.Priority && o.shard == j.shard &&
					0 < o.laneSeq && o.laneSeq < j.laneSeq && o.lease > j.lease && o.expires > k.now
			})) > 0)
		}
	}
}

func (k *tracker) claim(s traces.Step, op traces.Op) {
	q := k.settings[s.Queue]
	ready := k.matching(func(j *tracked) bool { return j.shown.State == "ready" && j.shown.Queue == s.Queue })
	var widths []int
	for _, j := range ready {
		if j.Key != "" && j.width > 0 && !slices.Contains(widths, j.width) {
			widths = append(widths, j.width)
		}
	}
	k.note("a claim with three widths live", len(widths) >= 3 && len(op.Jobs) > 0)
	k.note("a strict claim of over 256 jobs", q.Strict && len(op.Jobs) > 256)
	k.note("a claim cut short under a rate limit", q.Rate > 0 && !q.Strict && len(op.Jobs) < min(max(s.Max, 1), len(ready)))
	for _, claimed := range op.Jobs {
		j, lease := k.jobs[claimed.Job], cmp.Or(s.Seconds, 30)
		j.width, j.shard, j.laneSeq, j.lease, j.expires, j.strict = 0, claimed.Shard, claimed.LaneSeq, lease, k.now+lease, q.Strict
	}
}
