package counterexample

import (
	"slices"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/traces"
)

var rescue = traces.Step{Do: traces.Rescue}

func size(run tlc.Record) int { return run.Int("last") - run.Int("first") + 1 }

// A job's number is its place, and one unit of the spec's time is leaseSeconds. A
// call of the engine is several of the spec's steps, and comes at one of them.
func sweeps(p *planner, s step) ([]traces.Step, bool) {
	switch s.action {
	case "Initial":
		var jobs []traces.NewJob
		for _, place := range p.constants.Ints("Places") {
			jobs = append(jobs, traces.NewJob{Job: int64(place), Timeout: p.constants.Int("Limit") * leaseSeconds})
		}
		return steps(enqueue("", jobs...))
	case "Age":
		return steps(tick(leaseSeconds))
	case "Claim":
		receipt := record(s.gained("receipts"))
		return steps(traces.Step{Do: traces.Claim, Queue: queue, Max: size(receipt), Seconds: receipt.Int("length") * leaseSeconds})
	case "FindOpen":
		return common("Extend", int64(record(s.gained("beats")).Int("place")), 0)
	case "Sweep", "ListDue":
		return steps(rescue)
	case "Commit":
		return common("Complete", s.first("outcomes"), 0)
	case "Extend", "ConfirmLease", "Complete", "Rollback", "FindExpired", "ListOpen", "LockDue", "DropLease", "RescueLease", "GiveWay", "Prune":
		return steps()
	}
	return nil, false
}

// Jobs are numbered as their places would be, and all go to one slot. Those from 100 on set the scene.
func packs(p *planner, s step) ([]traces.Step, bool) {
	var key string
	if slices.ContainsFunc(p.trace.Steps, func(s tlc.Step) bool { return s.Action == "Park" }) {
		key = "held"
	}
	switch s.action {
	case "Initial":
		if key == "" {
			return steps()
		}
		// A claim parks whole packs only after it has met a follower.
		return steps(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: true},
			enqueue("", traces.NewJob{Job: 100, Key: key}, traces.NewJob{Job: 101, Key: key}), claim)
	case "Place":
		var jobs []traces.NewJob
		for range size(record(s.gained("ranges"))) {
			p.jobs++
			jobs = append(jobs, traces.NewJob{Job: p.jobs, Key: key})
		}
		return steps(enqueue("", jobs...))
	case "Claim":
		return steps(traces.Step{Do: traces.Claim, Queue: queue, Max: size(record(s.gained("receipts"))), Seconds: leaseSeconds})
	case "Park":
		return steps(claim)
	case "Carry", "Prune":
		// A slot is reclaimed only if a whole pack of it has ended.
		p.fillers++
		filler := traces.NewJob{Job: 101 + p.fillers, Queue: "filler"}
		return steps(enqueue("", filler), traces.Step{Do: traces.Cancel, Job: filler.Job},
			traces.Step{Do: traces.Rotate}, traces.Step{Do: traces.Prune})
	}
	return common(s.action, int64(record(s.lost("running")).Int("place")), 0)
}
