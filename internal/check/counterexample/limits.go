package counterexample

import (
	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/traces"
)

func setLimits(l traces.Limits) traces.Step {
	return traces.Step{Do: traces.SetLimits, Queue: queue, Limits: l}
}

// A claim comes where the spec's reads the entry that it takes.
func limits(p *planner, s step) ([]traces.Step, bool) {
	set := setLimits(traces.Limits{MaxRunning: s.after.Int("limit")})
	place := s.first("outcomes")
	for _, variable := range []string{"expired", "completing", "late"} {
		place = max(place, int64(number(s.gained(variable))), int64(number(s.lost(variable))))
	}
	job, lease := 0, 0
	for _, entered := range s.after.Items("lane")[:place] {
		if job = number(s.after.Items("lane")[place-1]); entered == job {
			lease++
		}
	}
	switch s.action {
	case "Initial":
		var jobs []traces.NewJob
		for _, j := range p.constants.Ints("Jobs") {
			jobs = append(jobs, traces.NewJob{Job: int64(j)})
		}
		return steps(set, enqueue("", jobs...))
	case "SetQueue":
		return steps(set)
	case "ReadSettings", "CountThenLock", "LockQueue", "Count", "Claim":
		return steps()
	case "NextRun":
		if record(s.after.Items("claim")[s.first("claim")-1])["did"] != "read run" {
			return steps()
		}
		return steps(claim)
	case "Age":
		return steps(tick(leaseSeconds))
	case "RescueLease":
		return steps(rescue)
	case "Fail":
		return steps(traces.Step{Do: traces.Fail, Job: int64(job), As: traces.AsRetry}, traces.Step{Do: traces.Promote})
	case "CompleteTx":
		return steps(traces.Step{Do: traces.Complete, Job: int64(job), Tx: txName(place)})
	case "Commit", "Rollback":
		return inTx(s.action, txName(place))
	}
	return common(s.action, int64(job), lease)
}

// Jobs are numbered as they are enqueued, and a completion is of its key's oldest running job.
func turns(p *planner, s step) ([]traces.Step, bool) {
	switch s.action {
	case "Initial", "SetQueue":
		return steps(setLimits(traces.Limits{
			MaxRunning: p.constants.Int("MaxRunning"), MaxRunningPerKey: p.constants.Int("PerKey"), Fair: s.after["fair"] == true,
		}))
	case "Enqueue":
		order := s.after.Items("order")
		key := number(order[len(order)-1].(tlc.Seq)[1])
		p.jobs++
		p.unfinished[key] = append(p.unfinished[key], p.jobs)
		return steps(enqueue("", traces.NewJob{Job: p.jobs, Key: []string{"", "a", "b", "c"}[key]}))
	case "Complete":
		key := s.changedKey("running")
		job := p.unfinished[key][0]
		p.unfinished[key] = p.unfinished[key][1:]
		return common(s.action, job, 0)
	}
	return common(s.action, 0, 0)
}
