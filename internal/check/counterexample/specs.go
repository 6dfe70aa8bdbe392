package counterexample

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/braid/braid/internal/check/conformance"
	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/traces"
)

// One call of the engine looks and places, so it comes where the spec looks.
func placement(p *planner, s step) ([]traces.Step, bool) {
	txOf := func(job int) int {
		if slices.Contains(p.constants.Ints("Joined"), job) {
			return 1
		}
		return job
	}
	switch s.action {
	case "Write":
		pack := record(s.gained("packs"))
		write := enqueue(txName(int64(txOf(pack.Int("job")))), traces.NewJob{Job: int64(pack.Int("job"))})
		if pack.Int("slot") != p.slot {
			p.slot = pack.Int("slot")
			return steps(traces.Step{Do: traces.Rotate}, write)
		}
		return steps(write)
	case "Prune":
		// The engine carries a job that has not ended.
		var plan []traces.Step
		for _, r := range s.before.Items("ranges") {
			if record(r).Int("slot") == record(s.lost("packs")).Int("slot") {
				plan = append(plan, traces.Step{Do: traces.Cancel, Job: int64(record(r).Int("job"))})
			}
		}
		return append(plan, traces.Step{Do: traces.Rotate}, traces.Step{Do: traces.Prune}), true
	case "Stamp":
		return inTx(s.action, txName(int64(txOf(record(s.gained("arrivals")).Int("job")))))
	case "Commit", "Rollback":
		tx := s.changedKey("status")
		end, _ := inTx(s.action, txName(int64(tx)))
		if slices.Contains(p.constants.Ints("Unstamped"), tx) {
			end = append(end, traces.Step{Do: traces.LoseStamps}, traces.Step{Do: traces.Maintain})
		}
		return end, true
	case "Look", "WindBack":
		return steps(traces.Step{Do: traces.Place, Queue: queue, Max: p.constants.Int("Most")})
	case "Place":
		return steps()
	case "Restore":
		return steps(traces.Step{Do: traces.Restore})
	}
	return common(s.action, 0, 0)
}

func segmentedStorage(p *planner, s step) ([]traces.Step, bool) {
	switch s.action {
	case "Write":
		job := traces.NewJob{Job: s.first("producer"), MaxAttempts: 1}
		if slices.Contains(p.constants.Ints("Retried"), int(job.Job)) {
			job.MaxAttempts = 2
		}
		return steps(enqueue(txName(job.Job), job))
	case "Commit", "Rollback":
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

// The first jobs are the line of one busy key. The rest have no key, so the configs have one shard.
func laneChoice(p *planner, s step) ([]traces.Step, bool) {
	const agingSeconds, lineLength = 60, 6
	switch s.action {
	case "Initial":
		var line []traces.NewJob
		for ; p.jobs < lineLength; p.jobs++ {
			line = append(line, traces.NewJob{Job: p.jobs + 1, Key: "busy"})
		}
		return steps(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: true}, enqueue("", line...),
			traces.Step{Do: traces.Claim, Queue: queue, Max: lineLength, Seconds: leaseSeconds})
	case "Release":
		p.released++
		return steps(traces.Step{Do: traces.Complete, Job: p.released}, tick(1))
	case "Age":
		return steps(tick(agingSeconds))
	case "Enqueue":
		p.jobs++
		lane, _ := s.gained("heads").(tlc.Seq)
		return steps(enqueue("", traces.NewJob{Job: p.jobs, Priority: number(lane[0])}), tick(1))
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
	case "Stamp":
		stamped := func(calls any) bool {
			return slices.ContainsFunc(calls.(tlc.Seq), func(e any) bool { return tlc.Format(e) == tlc.Format(s.gained("stamped")) })
		}
		return inTx(s.action, txName(int64(slices.IndexFunc(s.after.Items("calls"), stamped)+1)))
	case "Commit", "Rollback":
		return inTx(s.action, txName(s.first("calls")))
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
		// The second job keeps the pack unfinished, so that it is carried whatever becomes of the first.
		p.jobs = 2
		return steps(enqueue("", traces.NewJob{Job: 1}, traces.NewJob{Job: 2}), claim)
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
		return steps(traces.Step{Do: traces.Cancel, Job: 2}, traces.Step{Do: traces.Rotate}, traces.Step{Do: traces.Prune})
	case "Carry":
		// A slot is reclaimed only if something in it has ended.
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
	case "FindOpen", "Callback", "Answer", "Rollback":
		return steps()
	case "Commit":
		return steps(traces.Step{Do: traces.Callback, Job: 1, Lease: number(s.lost("answering")), As: traces.AsResume})
	case "Apply":
		return steps(traces.Step{Do: traces.Maintain})
	}
	return common(s.action, 1, 0)
}

// crossedProducers stages two producers that begin their commits early, and then
// enqueue to each other's queue. TLC's run is only a list of locks.
func crossedProducers() []traces.Step {
	var plan []traces.Step
	for i, queue := range []string{"q", "r", "r", "q"} {
		tx := txName(int64(i%2 + 1))
		plan = append(plan, enqueue(tx, traces.NewJob{Job: int64(i + 1), Queue: queue}), traces.Step{Do: traces.Reserve, Tx: tx})
	}
	return append(plan, traces.Step{Do: traces.Commit, Tx: "t1"}, traces.Step{Do: traces.Commit, Tx: "t2"})
}
