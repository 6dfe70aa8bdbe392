package harness

import (
	"slices"

	"github.com/braid/braid/linearizability"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// What a difference from the model can endanger, beside what a history can be seen to break.
const (
	noStarvation = "NoStarvation"
	uniqueness   = "a job's uniqueness"
	runTime      = "a job's run time"
	jobRecord    = "what is shown of a job"
)

// firstDifference returns the first items that differ. One that is missing is zero.
func firstDifference[T any](got, want []T, same func(T, T) bool) (g, w T) {
	i := 0
	for i < len(got) && i < len(want) && same(got[i], want[i]) {
		i++
	}
	if i < len(got) {
		g = got[i]
	}
	if i < len(want) {
		w = want[i]
	}
	return g, w
}

// endangeredByAnswers names what a user would see broken by answers that are not the model's.
func (f *follower) endangeredByAnswers(before model.State, answers, expected []traces.Op) string {
	op, wantOp := firstDifference(answers, expected, sameOp)
	got, want := firstDifference(op.Jobs, wantOp.Jobs, func(a, b traces.Job) bool { return a == b })
	enqueues := op.Op == traces.Enqueue || op.Op == traces.Stage
	switch {
	case op.Result == traces.Broken:
		return "" // the error is its own story
	case enqueues && (got.Refused || op.Result != traces.OK):
		return linearizability.NoLoss
	case enqueues && want.Refused:
		return uniqueness
	case enqueues:
		return linearizability.KeyOrder
	case slices.Contains([]traces.Action{traces.Claim, traces.Rescue, traces.Promote}, op.Op) && len(op.Jobs) < len(wantOp.Jobs):
		return linearizability.Drains
	case op.Op == traces.Claim:
		return f.endangeredByClaim(before, got, want)
	case op.Op == traces.Why || wantOp.Op == traces.Why:
		return jobRecord
	case op.Op == traces.Promote:
		return runTime
	}
	return linearizability.OneOutcome
}

func (f *follower) endangeredByClaim(before model.State, got, want traces.Job) string {
	j, _ := before.Job(f.oracle.ids[got.Job])
	passed, _ := before.Job(f.oracle.ids[want.Job])
	holder, held := f.oracle.state.Holder(j.Queue, j.Key)
	limits := before.Queue(j.Queue).Limits
	switch {
	case j.State == model.Scheduled:
		return runTime
	case j.State != model.Ready && j.State != model.Blocked, got.Job == want.Job && got.Attempt != want.Attempt:
		return linearizability.OneOutcome
	case before.Queue(j.Queue).Paused:
		return linearizability.Pause
	case before.Room(f.oracle.env.Now, j.Queue) < 1 || before.KeyRoom(f.oracle.env.Now, j.Queue, j.Key) < 1, want.Job == 0 && limits != model.Limits{}:
		return linearizability.WithinLimit
	case limits.Fair && j.Key != passed.Key && j.Priority == passed.Priority:
		return linearizability.FairKeys
	case held && holder != j.ID:
		return linearizability.StrictKeys
	case got.Job != want.Job && j.Key != "" && j.Key == passed.Key && j.Priority == passed.Priority:
		return linearizability.KeyOrder
	case j.Priority == passed.Priority && j.Shard == passed.Shard:
		return linearizability.LaneFIFO
	}
	return noStarvation
}

// endangeredByState does the same for a job that the engine shows otherwise than the model has it.
func endangeredByState(got, want traces.Job) string {
	is := func(j traces.Job, states ...model.JobState) bool {
		return slices.Contains(states, model.JobState(j.State))
	}
	ends := []model.JobState{model.Completed, model.Cancelled, model.Dead}
	switch {
	case is(got, ends...) && !is(want, ends...), got.Queue != want.Queue:
		return linearizability.NoLoss
	case is(got, model.Blocked):
		return linearizability.Drains
	case is(want, model.Blocked):
		return linearizability.StrictKeys
	case is(got, model.Scheduled) != is(want, model.Scheduled) && !is(want, ends...):
		return runTime
	case got.State == want.State && got.Shard != want.Shard:
		return linearizability.KeyOrder
	}
	return linearizability.OneOutcome
}
