//go:build faults

package faults

import "github.com/braid/braid/traces"

// A moment is when a copy's snapshot was taken: between two states of a run's history.
type moment struct{ before, after []jobRecord }

// around calls snapshot while the run has ready and running jobs, as well as finished ones.
func (r *run) around(snapshot func()) (m moment) {
	for _, p := range r.with(claimer) {
		p.kill()
	}
	await(r.t, "a backlog", func() bool { return r.history.waiting(claimed) > 200 })
	m.before = r.history.records()
	snapshot()
	m.after = r.history.records()
	for _, p := range r.with(claimer) {
		p.start()
	}
	return m
}

// continueOn gives new work to a copy of this finished run's database, drains it and judges it.
func (r *run) continueOn(restored *site, taken moment, faults ...fault) {
	second := newRun(restored)
	second.inherit(r, taken)
	second.start().inject(faults...)
	second.finish()
	for number, was := range taken.before {
		if was.completed && second.history.jobs[number].ran {
			second.t.Fatalf("WholeBackup is violated: job %d had completed before the copy was taken, and ran on it", number)
		}
	}
}

// inherit opens a run on a restored backup with what that backup must hold. A job
// acknowledged before it began, and not yet seen to run once it had its snapshot,
// is certainly there, unfinished. Any other job of the first run may be.
func (r *run) inherit(first *run, taken moment) {
	r.history.number(len(first.history.jobs) - 1)
	certain := 0
	for _, op := range first.history.ops {
		if op.Op != traces.Enqueue || op.Result != traces.OK {
			continue
		}
		sure, unsure := op, op
		sure.Jobs, unsure.Jobs, unsure.Result = nil, nil, traces.Unknown
		for _, j := range op.Jobs {
			// Only claimers record a job before they can finish it.
			if op.Queue != worked && op.Queue != workedStrict &&
				j.Job < int64(len(taken.before)) && taken.before[j.Job].acknowledged && !taken.after[j.Job].ran {
				sure.Jobs = append(sure.Jobs, j)
			} else {
				unsure.Jobs = append(unsure.Jobs, j)
			}
		}
		r.history.add(sure)
		r.inherited = append(r.inherited, unsure)
		certain += len(sure.Jobs)
	}
	if r.t.Logf("the backup must hold %d unfinished jobs", certain); certain == 0 {
		r.t.Error("so the run did not test it")
	}
}
