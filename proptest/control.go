package proptest

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

const controlSteps = 45

// A controlDrawer follows its plan on the model, so that steps name jobs to which they apply.
type controlDrawer struct {
	*drawer
	oracle *harness.ControlOracle
	plan   []harness.ControlStep
	open   []harness.ControlStep // the first step of each open transaction
}

// ControlPlans draws plans in which transactions cancel, reschedule, retry and replace jobs beside a worker.
func ControlPlans() *rapid.Generator[[]harness.ControlStep] {
	return rapid.Custom(func(t *rapid.T) []harness.ControlStep {
		d := &controlDrawer{drawer: &drawer{t: t, queues: []string{"q", "q", "q", "r"}}, oracle: harness.NewControlOracle()}
		d.add(traces.Step{Do: traces.KeepFinished, Seconds: pick(d.drawer, 0, harness.Forever, harness.Forever, harness.Forever, harness.Forever)})
		d.add(traces.Step{Do: traces.SetQueue, Queue: "q", Strict: !d.oneIn(3)})
		for _, key := range []string{"a", "a", "b"} {
			d.addStep(harness.ControlStep{Step: traces.Step{Do: traces.Enqueue, Queue: "q"}, Key: key})
		}
		for range 2 {
			d.produce(traces.Step{Do: traces.Enqueue})
		}
		if d.oneIn(2) {
			for range 2 {
				d.addStep(harness.ControlStep{Step: traces.Step{Do: harness.Replace, Queue: "q"}, Key: "c", Unique: "v"})
			}
		}
		d.add(traces.Step{Do: traces.Claim, Queue: "q", Max: pick(d.drawer, 2, 2, 8)})
		for len(d.plan) < controlSteps {
			d.next()
		}
		for len(d.open) > 0 {
			d.endTx()
		}
		d.add(traces.Step{Do: traces.Tick, Seconds: 60})
		d.add(traces.Step{Do: traces.Maintain})
		d.add(traces.Step{Do: traces.Claim, Queue: "q", Max: 100})
		return d.plan
	})
}

func (d *controlDrawer) add(s traces.Step) { d.addStep(harness.ControlStep{Step: s}) }

func (d *controlDrawer) addStep(s harness.ControlStep) {
	d.plan = append(d.plan, s)
	_, runs := d.oracle.Do(s)
	if runs && s.Tx != "" && s.Do != traces.Complete && !slices.ContainsFunc(d.open, func(o harness.ControlStep) bool { return o.Tx == s.Tx }) {
		d.open = append(d.open, s)
	}
}

func (d *controlDrawer) next() {
	switch n := d.below(20); {
	case n < 2:
		d.produce(d.within(traces.Enqueue))
	case n < 5:
		d.produce(d.within(harness.Replace))
	case n < 10:
		s := d.within(pick(d.drawer, traces.Cancel, traces.Cancel, harness.Reschedule, harness.Reschedule, traces.Retry, traces.Retry))
		s.Job, s.Seconds = d.job(pick(d.drawer, model.Scheduled, model.Ready, model.Blocked, model.Blocked, model.Running, model.Dead)), pick(d.drawer, 0, 10, 40)
		if s.Do == traces.Retry && !d.oneIn(4) {
			s.Job = d.job(model.Scheduled)
		}
		d.add(s)
	case n < 13:
		d.add(traces.Step{Do: traces.Claim, Queue: d.queue(), Max: pick(d.drawer, 1, 2, 8)})
	case n < 15:
		d.report()
	case n < 18 && len(d.open) > 0:
		d.endTx()
	case n >= 18:
		d.add(traces.Step{Do: traces.Tick, Seconds: pick(d.drawer, 0, 1, 10, 30)})
		d.add(traces.Step{Do: traces.Maintain})
	}
}

// within draws a step's transaction, if any. The model has no snapshots, so one that keeps its own makes only one call.
func (d *controlDrawer) within(action traces.Action) traces.Step {
	s := traces.Step{Do: action, SQL: d.oneIn(3)}
	switch {
	case d.oneIn(4):
	case len(d.open) > 0 && d.open[0].Isolation == "" && d.oneIn(2):
		s.Tx = d.open[0].Tx
	case len(d.open) < 3:
		d.txs++
		s.Tx, s.Isolation = fmt.Sprint("t", d.txs), pick(d.drawer, "", "", "repeatable read")
	}
	return s
}

func (d *controlDrawer) produce(s traces.Step) {
	step := harness.ControlStep{Step: s, Key: pick(d.drawer, "", "a", "a", "b")}
	step.Queue, step.Seconds = d.queue(), pick(d.drawer, 0, 0, 0, 10, 40)
	if s.Do == harness.Replace {
		step.Unique, step.MaxWait = pick(d.drawer, "u", "u", "v"), pick(d.drawer, 0, 0, 15)
		if !d.oneIn(8) {
			step.Key = map[string]string{"u": "a", "v": "c"}[step.Unique]
		}
	}
	d.addStep(step)
}

// job draws one that is stored in a state, or else any that has not ended, or else one of an open transaction's own.
func (d *controlDrawer) job(state model.JobState) int64 {
	var wanted, others []int64
	for _, j := range d.oracle.State.Jobs() {
		if j.State == state {
			wanted = append(wanted, int64(j.ID))
		} else if j.State != model.Completed && j.State != model.Cancelled {
			others = append(others, int64(j.ID))
		}
	}
	for i, s := range d.plan {
		if len(d.open) > 0 && s.Tx == d.open[0].Tx && s.Do == traces.Enqueue {
			others = append(others, int64(i+1))
		}
	}
	if len(wanted) == 0 {
		wanted = append(others, 1)
	}
	return pick(d.drawer, wanted...)
}

func (d *controlDrawer) report() {
	s := traces.Step{Do: pick(d.drawer, traces.Complete, traces.Complete, traces.Fail, traces.Fail, traces.Extend), Job: d.job(model.Running)}
	if s.Do == traces.Fail {
		s.As, s.Seconds = pick(d.drawer, traces.AsRetry, traces.AsDead), 10
	} else if s.Do == traces.Complete && d.oneIn(2) {
		s.Tx = "handler"
	}
	d.add(s)
}

// endTx is often followed by a worker's call, which meets the change before upkeep does.
func (d *controlDrawer) endTx() {
	at := d.below(len(d.open))
	first := d.open[at]
	d.add(traces.Step{Do: pick(d.drawer, traces.Commit, traces.Commit, traces.Rollback), Tx: first.Tx})
	d.open = slices.Delete(d.open, at, at+1)
	if j, _ := d.oracle.State.Job(model.JobID(first.Job)); j.State == model.Running {
		d.add(traces.Step{Do: traces.Complete, Job: first.Job})
	}
}
