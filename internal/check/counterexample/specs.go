package counterexample

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/braid/braid/internal/check/conformance"
	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/traces"
)

func segmentedStorage(p *planner, s step) ([]traces.Step, bool) {
	switch s.action {
	case "Initial":
		if !p.rollsBack {
			return steps()
		}
		// A lane's first enqueue leaves no gap, since its rollback takes the lane with it.
		first := int64(len(p.constants.Ints("Jobs")) + 1)
		return steps(enqueue("", traces.NewJob{Job: first}), claim, traces.Step{Do: traces.Complete, Job: first})
	case "Write":
		job := traces.NewJob{Job: s.first("producer"), MaxAttempts: 1}
		if slices.Contains(p.constants.Ints("Retried"), int(job.Job)) {
			job.MaxAttempts = 2
		}
		return steps(enqueue(txName(job.Job), job))
	case "Publish", "Commit", "Rollback":
		return inTx(s.action, txName(int64(record(s.lost("open")).Int("job"))))
	}
	worker := record(s.lost("working"))
	return common(s.action, cmp.Or(int64(worker.Int("job")), s.first("state")), worker.Int("attempt"))
}

// A plan cannot steer the rotor, so each job gets a key that leads to its shard.
func shardedPrune(_ *planner, s step) ([]traces.Step, bool) {
	switch width := s.after.Int("width"); s.action {
	case "Initial", "SetShards":
		return steps(setShards(width))
	case "Enqueue":
		key := conformance.KeyLike(record(s.gained("ready")).Int("shard"), []int{width})
		return steps(enqueue("", traces.NewJob{Job: s.first("state"), Key: key}), tick(1))
	}
	return common(s.action, s.first("state"), 0)
}

func laneChoice(p *planner, s step) ([]traces.Step, bool) {
	const agingSeconds = 60
	switch width := len(p.constants.Ints("Shards")); s.action {
	case "Initial":
		return steps(setShards(width))
	case "Age":
		return steps(tick(agingSeconds))
	case "Enqueue":
		p.jobs++
		lane, _ := s.gained("heads").(tlc.Seq)
		job := traces.NewJob{Job: p.jobs, Priority: number(lane[0]), Key: conformance.KeyLike(number(lane[1]), []int{width})}
		return steps(enqueue("", job), tick(1))
	}
	return common(s.action, 0, 0)
}

// Time stands still, so a claim tries the lanes in shard order. The configs'
// key is one whose later job is then in the earlier lane.
func keyOrder(p *planner, s step) ([]traces.Step, bool) {
	job := traces.NewJob{Job: s.first("state"), Key: conformance.KeyLike(p.constants.Ints("Keys")[0], p.constants.Ints("Widths"))}
	switch s.action {
	case "Initial", "SetShards":
		return steps(setShards(s.after.Int("width")))
	case "Write":
		return steps(enqueue(txName(s.first("calls")), job))
	case "Publish", "Commit", "Rollback":
		return inTx(s.action, txName(s.first("locked")))
	case "Move":
		job.Queue = "source"
		return steps(enqueue("", job), traces.Step{Do: traces.Move, Job: job.Job, Queue: queue})
	}
	return common(s.action, job.Job, 0)
}

func strictKeys(p *planner, s step) ([]traces.Step, bool) {
	// A release changes the follower's state too, always to ready.
	var job int64
	for _, j := range s.changed("state") {
		if job == 0 || s.after.Items("state")[j-1] != "ready" {
			job = j
		}
	}
	switch s.action {
	case "Initial", "SetQueue":
		return steps(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: s.after["strict"] == true, MoveOn: p.constants["MoveOn"] == true})
	case "Enqueue":
		key := "a"
		if slices.Contains(p.constants.Ints("Other"), int(job)) {
			key = "b"
		}
		return steps(enqueue("", traces.NewJob{Job: job, Key: key}))
	case "FindHeld":
		return steps()
	case "Park", "DissolveLines", "Release":
		return steps(claim)
	case "CompleteTx":
		return steps(traces.Step{Do: traces.Complete, Job: job, Tx: txName(job)}, traces.Step{Do: traces.Commit, Tx: txName(job)})
	}
	return common(s.action, job, 0)
}

func completeTx(p *planner, s step) ([]traces.Step, bool) {
	tx := "t" + strconv.Itoa(p.txs)
	switch s.action {
	case "Initial":
		p.jobs = 1
		return steps(enqueue("", traces.NewJob{Job: 1}), claim)
	case "Begin":
		p.txs++
		return steps(traces.Step{Do: traces.Begin, Tx: "t" + strconv.Itoa(p.txs), Isolation: "repeatable read"})
	case "FindReceipt", "CompleteTx":
		// One call does both, so it comes where the spec's handler learns its fate.
		if s.after["handler"] == "found" {
			return steps()
		}
		return steps(traces.Step{Do: traces.Complete, Job: 1, Lease: 1, Tx: tx})
	case "Commit", "Rollback":
		return inTx(s.action, tx)
	case "Prune":
		// A slot is pruned only if something in it has ended.
		p.jobs++
		return steps(enqueue("", traces.NewJob{Job: p.jobs}), traces.Step{Do: traces.Cancel, Job: p.jobs},
			traces.Step{Do: traces.Rotate}, traces.Step{Do: traces.Prune})
	}
	return common(s.action, 1, 0)
}

// A plan cannot hold an answer open, so each comes where the spec commits it.
func callbacks(_ *planner, s step) ([]traces.Step, bool) {
	switch s.action {
	case "Initial":
		return steps(enqueue("", traces.NewJob{Job: 1}))
	case "Callback", "Answer", "Rollback":
		return steps()
	case "Commit":
		return steps(traces.Step{Do: traces.Callback, Job: 1, Lease: number(s.lost("answering")), As: traces.AsResume})
	case "Apply":
		return steps(traces.Step{Do: traces.Maintain})
	}
	return common(s.action, 1, 0)
}

// crossedLanes stages a deadlock of two producers over lanes. A commit cannot be
// stopped between two locks, so a third transaction holds the first producer's
// first lane until the second has taken its own.
func crossedLanes(t tlc.Trace) ([]traces.Step, error) {
	lanes := map[string]traces.NewJob{
		"lane 1.0": {Key: conformance.KeyLike(0, []int{2})},
		"lane 1.1": {Key: conformance.KeyLike(1, []int{2})},
		"lane 2.0": {Queue: "r"},
	}
	var firsts []traces.NewJob
	for i := 1; i < len(t.Steps); i++ {
		s := step{before: t.Steps[i-1].State, after: t.Steps[i].State}
		if tx := s.first("held"); tx != 0 {
			one := func(r tlc.Record) tlc.Record { return tlc.Record{"held": r.Items("held")[tx-1]} }
			name, _ := record(step{before: one(s.before), after: one(s.after)}.gained("held"))["lock"].(string)
			if job, ok := lanes[name]; ok && !slices.ContainsFunc(firsts, func(j traces.NewJob) bool { return j.Job == tx }) {
				job.Job = tx
				firsts = append(firsts, job)
			}
		}
	}
	if len(firsts) != 2 {
		return nil, errors.New("the counterexample is not two producers that each hold a lane")
	}
	job := func(n int64, lane int) traces.NewJob { j := firsts[lane]; j.Job = n; return j }
	plan := []traces.Step{
		setShards(2), enqueue("holder", job(1, 0)),
		enqueue("t1", job(2, 0)), enqueue("t1", job(3, 1)), enqueue("t2", job(4, 1)), enqueue("t2", job(5, 0)),
	}
	for _, do := range []traces.Action{traces.Reserve, traces.Commit} {
		for _, tx := range []string{"holder", "t1", "t2"} {
			plan = append(plan, traces.Step{Do: do, Tx: tx})
		}
	}
	return plan, nil
}
