package harness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braid/braid/linearizability"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// onlyTheModelSees is what no history is held to without it.
const onlyTheModelSees = "NoStarvation, routing, uniqueness and when jobs fall due or leases expire"

// mostOrders bounds the search. If none of so many fits, the engine has left the model.
const mostOrders = 2000

// compareWithModel runs a plan on the model, beside the history that it left. It returns how many steps agree,
// and then where the engine left the model, or what could not be compared.
//
// Steps that stop waiting at the same time have no known order, so each is tried until one fits.
func compareWithModel(t *traces.Trace) (followed int, disagreement *linearizability.Violation, unchecked string) {
	records := recordsOf(t)
	if t.Mode == traces.Race || !slices.ContainsFunc(records, func(r record) bool { return len(r.ops) > 0 }) {
		return 0, nil, onlyTheModelSees + ", since only a history that was recorded step by step is compared with the model"
	}
	var best *follower
	var end *difference
	var choices []choice
	detailed := hasDetails(t)
	for range mostOrders {
		f := &follower{records: records, choices: choices, oracle: NewOracle(), view: newView(),
			detailed: detailed, untimed: map[int64]bool{}, forgettable: map[int64]bool{}}
		d := f.follow()
		if d == nil {
			return len(records), nil, ""
		}
		if best == nil || f.progress > best.progress || d.undecided {
			best, end = f, d
		}
		if choices = nextChoices(f.choices); d.undecided || len(choices) == 0 {
			break
		}
	}
	if best.doubt != "" && !end.undecided {
		end = undecided(end.at, best.doubt)
	}
	at := fmt.Sprintf("step %d (%s)", end.at.number, end.at.Do)
	if end.undecided {
		return best.followed, nil, fmt.Sprintf("%s, from %s on, where the model was left since %s", onlyTheModelSees, at, end.what)
	}
	v := linearizability.NewViolation(t.History, linearizability.Conformance, "at "+at+" "+end.what, end.at.ops...)
	v.Endangers = end.endangers
	return best.followed, &v, ""
}

// A record is a step of the plan, and what the history has of it.
type record struct {
	traces.Step
	number int
	ops    []int // indexes of the history
	// answers are without their times. chosen is what Oracle.Do needs.
	answers, observations []traces.Op
	chosen                []traces.Job
	// until is the step by whose end this one had ended, or 0 if the history does not say.
	until int
}

func recordsOf(t *traces.Trace) []record {
	records := make([]record, len(t.Plan))
	for i, s := range t.Plan {
		records[i] = record{Step: s, number: i + 1, until: i + 1}
	}
	for i, op := range t.History {
		if op.Step < 1 || op.Step > len(records) {
			continue
		}
		r := &records[op.Step-1]
		r.ops = append(r.ops, i)
		switch op.Op {
		case traces.Observe:
			r.observations = append(r.observations, op)
		case traces.Note:
			r.until = min(op.Until, len(records)+1)
		case traces.Rotate, traces.Prune:
		default:
			if r.chosen == nil && (r.Do == traces.Enqueue || r.Do == traces.MoveQueue) {
				r.chosen = op.Jobs
			}
			op.Text, op.Client, op.Step, op.Call, op.Return, op.Line = "", 0, 0, 0, 0, 0
			r.answers = append(r.answers, op)
		}
	}
	return records
}

// A choice is one of several ways on.
type choice struct{ taken, of int }

// nextChoices changes the last choice that has a way left, and forgets the later ones.
func nextChoices(choices []choice) []choice {
	for i, c := range slices.Backward(choices) {
		if c.taken+1 < c.of {
			return append(choices[:i:i], choice{c.taken + 1, c.of})
		}
	}
	return nil
}

// A follower takes one way through a plan.
type follower struct {
	records []record
	oracle  *Oracle
	// choices begins with those that it must repeat, and made counts those that it has come to.
	choices []choice
	made    int

	waiting []*waiter
	// doubt is why the engine may lawfully have gone a way that the model lacks.
	doubt string
	// followed counts the steps that agree. progress also counts the parts of a step that do.
	followed, progress int

	// view is what the engine showed, as the observations add up.
	*view
	// detailed says that the history has details. One that has none may be of schema 1.
	detailed bool
	// untimed are the jobs whose times are not known, and forgettable those that the engine may have forgotten.
	untimed, forgettable map[int64]bool
}

// A waiter is a step that has not ended. It has not started while it is behind another of its transaction.
type waiter struct {
	*record
	started *started
}

// partedBy reports whether a step can tell the jobs that a waiter has dealt with from those that it has not.
func (w *waiter) partedBy(s traces.Step) bool {
	if w.started == nil {
		return false
	}
	if len(w.started.picked) > 1 {
		return s.Do == traces.Rescue || s.Do == traces.Maintain
	}
	unique := slices.DeleteFunc(slices.Clone(w.Jobs), func(j traces.NewJob) bool { return j.Unique == "" })
	return len(unique) > 1 && s.Tx == "" || len(w.Jobs) > 1 && slices.Contains([]traces.Action{traces.Tick, traces.SetShards, traces.SetQueue}, s.Do)
}

func (f *follower) choose(of int) int {
	if of == 1 {
		return 0
	}
	if f.made++; f.made > len(f.choices) {
		f.choices = append(f.choices, choice{0, of})
	}
	return f.choices[f.made-1].taken
}

func (f *follower) follow() *difference {
	for i := range f.records {
		r := &f.records[i]
		if r.until < r.number {
			return undecided(r, "the history does not say when that step ended")
		}
		for _, w := range f.waiting {
			if w.partedBy(r.Step) {
				f.doubt = fmt.Sprintf("step %d waited part way through its jobs, and the model takes a call whole", w.number)
			}
		}
		f.waiting = append(f.waiting, &waiter{record: r})
		if d := f.settle(r.number); d != nil {
			return d
		}
		for _, op := range r.observations {
			f.apply(op)
		}
		if d := f.compareState(); d != nil {
			d.at = r
			return d
		}
		f.followed, f.progress = f.followed+1, f.progress+1
	}
	for len(f.waiting) > 0 {
		if d := f.endPlan(); d != nil {
			return d
		}
	}
	return nil
}

// heads starts the waiters that are behind no other of their transaction, and returns them.
func (f *follower) heads() (heads []*waiter) {
	for i, w := range f.waiting {
		if w.Tx != "" && slices.ContainsFunc(f.waiting[:i], func(o *waiter) bool { return o.Tx == w.Tx }) {
			continue
		}
		if w.started == nil {
			w.started = new(f.oracle.start(w.Step))
		}
		heads = append(heads, w)
	}
	return heads
}

// settle finishes what had ended by the end of a step. The rest must have reason to wait.
func (f *follower) settle(step int) *difference {
	for {
		heads := f.heads()
		due := slices.DeleteFunc(slices.Clone(heads), func(w *waiter) bool { return w.until > step })
		if len(due) == 0 {
			// One may also wait for what another waiter holds, so it is enough that some wait for a transaction.
			if len(heads) > 0 && !slices.ContainsFunc(heads, f.mustWait) {
				return &difference{at: heads[0].record, endangers: linearizability.NoDeadlock,
					what: fmt.Sprintf("the engine was waiting at the end of step %d, where the model has nothing to wait for", step)}
			}
			return nil
		}
		// The newest is tried first, since it is usually what the others wait for.
		if d := f.finish(due[(len(due)-1+f.choose(len(due)))%len(due)]); d != nil {
			return d
		}
	}
}

// endPlan rolls back the transactions that are idle, as the harness does, and lets one waiter go on.
func (f *follower) endPlan() *difference {
	for _, name := range slices.Sorted(maps.Keys(f.oracle.txs)) {
		if !slices.ContainsFunc(f.waiting, func(w *waiter) bool { return w.Tx == name }) {
			f.oracle.abort(name)
		}
	}
	heads := f.heads()
	return f.finish(heads[f.choose(len(heads))])
}

func (f *follower) mustWait(w *waiter) bool {
	if (w.Do == traces.Move || w.Do == traces.Redrive) && f.oracle.state.HasOpenTwin(f.oracle.ids[w.Job]) {
		return true
	}
	ops, prompt := f.oracle.clone().finish(w.started.clone(), w.chosen)
	// The engine may wait for one job before it comes to another that is invalid.
	return !prompt || hasUnique(w.Step) && len(ops) > 0 && ops[0].Result == traces.Refused
}

// finish runs a step on the model, and compares the answers.
func (f *follower) finish(w *waiter) *difference {
	f.waiting = slices.DeleteFunc(f.waiting, func(o *waiter) bool { return o == w })
	step, got := *w.started, w.answers
	if w.Do != traces.Rollback && len(got) > 0 && got[0].Result == traces.Aborted {
		// A serialization failure or a deadlock of unique jobs, which the model leaves out.
		switch commits := w.Do == traces.Commit || beginsCommit(w.Do); {
		case commits && !f.detailed:
			f.doubt = "a commit failed to serialize, which left gaps on schema 1"
		case w.Tx == "":
			return nil
		case !commits:
			got = got[1:]
		}
		step.Step = traces.Step{Do: traces.Rollback, Tx: w.Tx}
	}
	if f.oracle.state.HasStrays() && slices.Contains(unsure, w.Do) {
		f.doubt = fmt.Sprintf("step %d may have met a pack with no stamp", w.number)
	}
	if f.oracle.byStamp = false; w.Do == traces.Place && w.Max > 0 && f.oracle.state.Piecemeal(w.Queue) {
		f.oracle.byStamp = f.choose(2) == 0
		f.doubt = fmt.Sprintf("step %d may have parted a transaction's jobs at some points and not at others", w.number)
	}
	before := f.oracle.state
	want, prompt := f.oracle.finish(step, w.chosen)
	if f.noteTimes(step, before); slices.Contains([]traces.Action{traces.Maintain, traces.Prune, traces.PruneCheck}, w.Do) {
		f.noteForgettable()
	}
	if !f.detailed {
		want = withoutDetails(want)
	}
	switch {
	case w.Do == traces.Reserve && len(got) < len(want):
		return undecided(w.record, "that step gave out places on schema 1")
	case !prompt:
		return &difference{at: w.record, what: "the engine went ahead where the model waits for an open transaction",
			endangers: cmp.Or(map[traces.Action]string{traces.Enqueue: uniqueness}[w.Do], linearizability.OneOutcome)}
	}
	if d := cmp.Or(f.compareAnswers(before, got, want), f.checkModel()); d != nil {
		d.at = w.record
		return d
	}
	f.progress++
	return nil
}

// unsure lists the steps whose effect on a pack with no stamp depends on its slot.
var unsure = []traces.Action{traces.Cancel, traces.Move, traces.MoveQueue, traces.Prune, traces.PruneCheck, traces.Why}

// noteTimes marks the jobs that a step changed after it had waited through a tick. It may have read the clock at either end.
func (f *follower) noteTimes(step started, before model.State) {
	if step.now.Equal(f.oracle.env.Now) {
		return
	}
	for _, j := range step.Jobs {
		f.untimed[j.Job] = true
	}
	for _, h := range step.picked {
		f.untimed[h.name.Job] = true
	}
	for _, j := range f.oracle.state.Jobs() {
		if was, _ := before.Job(j.ID); was.State != j.State || was.Queue != j.Queue {
			f.untimed[f.oracle.numbers[j.ID]] = true
		}
	}
}

// noteForgettable marks the finished jobs that have been kept for long enough.
func (f *follower) noteForgettable() {
	keep := f.oracle.state.Ring().KeepFinished
	for _, j := range f.oracle.state.Jobs() {
		number := f.oracle.numbers[j.ID]
		if (j.State == model.Completed || j.State == model.Cancelled) && (f.untimed[number] || !j.Ended.Add(keep).After(f.oracle.env.Now)) {
			f.forgettable[number] = true
		}
	}
}
