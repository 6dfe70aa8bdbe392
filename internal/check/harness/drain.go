package harness

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// drain works the queues until nothing more comes, and records what is left. It lifts none of their
// Limits, so a place that was never freed strands a job.
func (r *run) drain(ctx context.Context) {
	queues, paused, limited := map[string]bool{}, map[string]bool{}, map[string]bool{}
	jobs, longestWait := 0, defaultLease
	for _, s := range r.plan {
		queues[s.Queue], paused[s.Queue] = true, paused[s.Queue] || s.Do == traces.Pause
		limited[s.Queue] = limited[s.Queue] || s.Rate > 0
		if s.Do != traces.KeepFinished {
			longestWait = max(longestWait, s.Seconds)
		}
		for _, j := range s.Jobs {
			jobs, queues[j.Queue], longestWait = jobs+1, true, max(longestWait, j.Delay)
		}
	}
	delete(queues, "")
	names := slices.Sorted(maps.Keys(queues))

	// The drain is a worker of its own, holding none of the plan's leases.
	r.leases.unfinished = map[int][]*held[*engineLease]{}
	// do reports whether the step got anywhere, and keeps idle ones out of the history.
	do := func(s traces.Step) bool {
		before := len(r.history)
		r.do(ctx, call{run: r, Step: s})
		added := slices.DeleteFunc(r.history[before:], func(op traces.Op) bool { return len(op.Jobs) == 0 && op.Result == traces.OK && op.Op != traces.Resume })
		r.history = r.history[:before+len(added)]
		return slices.ContainsFunc(added, func(op traces.Op) bool { return op.Result == traces.OK && len(op.Jobs) > 0 })
	}
	for _, queue := range names {
		if limited[queue] {
			do(traces.Step{Do: traces.Tune, Queue: queue})
		}
		if paused[queue] {
			do(traces.Step{Do: traces.Resume, Queue: queue})
		}
	}

	last := call{run: r, Step: traces.Step{Do: traces.Drain}}
	var left []traces.Job
	drained := false
	// A round that gets anywhere ends a job or readies one, and a claim may spend
	// itself on a queue's keys; only a broken engine needs more.
	for round, idle := 0, 0; round < 4*jobs+8 && idle < 3 && ctx.Err() == nil; round++ {
		progress := false
		for _, queue := range names {
			if do(traces.Step{Do: traces.Claim, Queue: queue, Max: 1000}) {
				progress = do(traces.Step{Do: traces.Complete}) || progress
			}
		}
		if !progress {
			if left = last.unfinished(ctx); len(left) == 0 {
				drained = true
				break
			}
			for _, j := range left {
				progress = j.State == string(model.Dead) && do(traces.Step{Do: traces.Discard, Job: j.Job}) || progress
			}
			do(traces.Step{Do: traces.Tick, Seconds: longestWait})
			progress = do(traces.Step{Do: traces.Maintain}) || progress
		}
		if idle++; progress {
			idle = 0
		}
	}
	last.audit(ctx)
	began := r.now()
	if !drained {
		left = last.unfinished(ctx)
	}
	last.record(traces.Op{Op: traces.Drain, Jobs: left}, began, nil)
}

func (c call) unfinished(ctx context.Context) []traces.Job {
	began := c.now()
	jobs, err := c.listJobs(ctx)
	c.recordFailure(began, err)
	return slices.DeleteFunc(jobs, func(j traces.Job) bool {
		return j.State == string(model.Completed) || j.State == string(model.Cancelled)
	})
}

// audit counts the rows that were written beside each CompleteTx.
func (c call) audit(ctx context.Context) {
	began := c.now()
	rows, _ := c.pool.Query(ctx, "SELECT job FROM harness.applied")
	written, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	c.recordFailure(began, err)
	counts := map[int64]int{}
	for _, j := range c.applied {
		counts[j.Job] = 0
	}
	for _, job := range written {
		counts[job]++
	}
	op := traces.Op{Op: traces.Audit}
	for _, job := range slices.Sorted(maps.Keys(counts)) {
		op.Jobs = append(op.Jobs, traces.Job{Job: job, Applied: counts[job]})
	}
	if len(op.Jobs) > 0 {
		c.record(op, began, nil)
	}
}
