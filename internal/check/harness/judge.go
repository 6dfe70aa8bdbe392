package harness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/braid/braid/linearizability"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// A Run is a trace, and what both judges make of it.
type Run struct {
	*traces.Trace
	linearizability.Report
	// Followed counts the steps that were compared with the model.
	Followed int
}

// Judge checks a trace's history with porcupine and, if it was recorded step by
// step, against the model. It needs no database.
func Judge(t *traces.Trace) (*Run, error) {
	f := follower{trace: t, oracle: NewOracle(), view: newView()}
	disagreement := f.follow()
	report, err := linearizability.Check(t)
	if disagreement != nil && errors.Is(err, linearizability.ErrNoDrain) {
		report, err = &linearizability.Report{Counts: map[string]int{}}, nil
	}
	if err != nil {
		return nil, err
	}
	if disagreement != nil {
		report.Violations = append(report.Violations, *disagreement)
		report.Counts[disagreement.Guarantee]++
	}
	return &Run{t, *report, f.followed}, nil
}

// Story tells the run's violations.
func (r *Run) Story() string {
	stories := make([]string, len(r.Violations))
	for i, v := range r.Violations {
		stories[i] = v.String()
	}
	return strings.Join(stories, "\n")
}

// Calls counts the history's operations, less the harness's own observations.
func (r *Run) Calls() (n int) {
	for _, op := range r.History {
		if op.Op != traces.Observe && op.Op != traces.Note {
			n++
		}
	}
	return n
}

// Save writes the trace, with the first guarantee that it violates in its header.
func (r *Run) Save(path string) error {
	t := *r.Trace
	if !r.OK() {
		t.Violates = r.Violations[0].Guarantee
	}
	return t.WriteFile(path)
}

// A follower runs a plan on the model, beside the history that it left.
type follower struct {
	trace    *traces.Trace
	oracle   *Oracle
	followed int

	// view is what the engine showed, as the observations add up.
	view
	// pruned says that finished jobs may have been forgotten.
	pruned bool
}

// follow returns the first step at which the engine left the model.
func (f *follower) follow() *linearizability.Violation {
	byStep := map[int][]int{}
	for i, op := range f.trace.History {
		if op.Step > 0 {
			byStep[op.Step] = append(byStep[op.Step], i)
		}
	}
	if f.trace.Mode == traces.Race || len(byStep) == 0 {
		return nil
	}
	for n, step := range f.trace.Plan {
		recorded := byStep[n+1]
		complaint, goOn := f.step(step, recorded)
		if complaint != "" {
			summary := fmt.Sprintf("at step %d (%s) %s", n+1, step.Do, complaint)
			v := linearizability.NewViolation(f.trace.History, linearizability.Conformance, summary, recorded...)
			return &v
		}
		if !goOn {
			break
		}
		f.followed++
	}
	return nil
}

func (f *follower) step(step traces.Step, recorded []int) (complaint string, goOn bool) {
	var got []traces.Op
	var chosen []traces.Job
	waited := false
	f.pruned = f.pruned || step.Do == traces.Maintain || step.Do == traces.Prune || step.Do == traces.PruneTruncate
	for _, i := range recorded {
		op := f.trace.History[i]
		if chosen == nil && step.Do == traces.Enqueue && op.Op != traces.Observe {
			chosen = op.Jobs
		}
		switch op.Op {
		case traces.Observe:
			f.apply(op)
		case traces.Note:
			waited = true
		case traces.Rotate, traces.Prune:
		default:
			op.Text, op.Client, op.Step, op.Call, op.Return, op.Line = "", 0, 0, 0, 0, 0
			got = append(got, op)
		}
	}
	if waited {
		return "", false // the steps that follow overlap this one
	}
	if step.Tx != "" && step.Do != traces.Rollback && len(got) > 0 && got[0].Result == traces.Aborted {
		// A serialization failure, which the model leaves out. One at commit may
		// have left gaps in a history of schema 1.
		if step.Do == traces.Commit || beginsCommit(step.Do) {
			return "", false
		}
		f.oracle.leases.pick(step)
		step, got = traces.Step{Do: traces.Rollback, Tx: step.Tx}, got[1:]
	}
	if tx := f.oracle.txs[step.Tx]; tx != nil && tx.snapshot != nil && hasUnique(step) {
		return "", false // the model does not say which duplicates an old snapshot sees
	}
	if step.Do == traces.LoseStamps || step.Do == traces.Place && step.Max > 0 && f.oracle.piecemeal {
		return "", false // the model has no strays, and no bound that could part a transaction's jobs
	}
	before := f.oracle.state
	want, prompt := f.oracle.Do(step, chosen)
	if step.Do == traces.Reserve && len(got) < len(want) {
		return "", false // recorded on schema 1, where this step gave out places
	}
	if !prompt && (step.Do == traces.Extend || step.Do == traces.Callback) {
		return "", false // these decide nothing, so they need not wait for an open CompleteTx
	}
	if !prompt {
		return "the engine went ahead where the model waits for an open transaction", false
	}
	if !slices.EqualFunc(got, want, sameOp) {
		return fmt.Sprintf("the engine answered [%s] and the model [%s]", list(got), list(want)), false
	}
	if err := f.oracle.state.Check(); err != nil {
		return fmt.Sprintf("the engine and the model agree on a state that breaks %s", strings.ReplaceAll(err.Error(), "\n", "; ")), false
	}
	if step.Tx == "" && mayHaveReleased(before, f.oracle.state) {
		return "", false
	}
	return f.compareState(), true
}

// mayHaveReleased reports whether a keyed job ended, or moved, without a key to give up, while
// CompleteTx had left one to be released. The engine may release that one then, or later.
func mayHaveReleased(before, after model.State) bool {
	return slices.ContainsFunc(before.Jobs(), func(was model.Job) bool {
		is, _ := after.Job(was.ID)
		ended := is.State != was.State && (is.State == model.Completed || is.State == model.Cancelled || is.State == model.Dead)
		_, held := after.Holder(was.Queue, was.Key)
		return held && (ended || is.Queue != was.Queue) && after.OwesRelease(was.Queue)
	})
}

func sameOp(a, b traces.Op) bool {
	if a.Op == traces.Rescue {
		// The order across queues is arbitrary, and that within a lane shows in later claims.
		byNumber := func(a, b traces.Job) int { return cmp.Compare(a.Job, b.Job) }
		a.Jobs, b.Jobs = slices.SortedFunc(slices.Values(a.Jobs), byNumber), slices.SortedFunc(slices.Values(b.Jobs), byNumber)
	}
	return a.String() == b.String() && slices.Equal(a.Jobs, b.Jobs)
}

func list(ops []traces.Op) string {
	texts := make([]string, len(ops))
	for i, op := range ops {
		texts[i] = op.String()
	}
	return strings.Join(texts, "; ")
}

func (f *follower) compareState() string {
	state := f.oracle.state
	for _, j := range state.Jobs() {
		want := observed(traces.Job{Job: f.oracle.numbers[j.ID], Queue: j.Queue, State: string(j.State), Shard: j.Shard, Attempt: j.Attempt})
		got, shown := f.jobs[want.Job]
		if !shown && f.pruned && (j.State == model.Completed || j.State == model.Cancelled) {
			continue
		}
		if !shown {
			return fmt.Sprintf("the engine has lost what the model has as %s", want)
		}
		if got != want {
			return fmt.Sprintf("the engine shows %s and the model %s", got, want)
		}
	}
	for _, n := range slices.Sorted(maps.Keys(f.jobs)) {
		if _, exists := state.Job(f.oracle.ids[n]); !exists {
			return fmt.Sprintf("the engine shows %s, which the model does not have", f.jobs[n])
		}
	}
	return f.compareLanes()
}

func (f *follower) compareLanes() string {
	// The views show the places that would be given out now.
	state, _ := f.oracle.state.PlaceAll()
	lanes, heads := maps.Clone(f.lanes), map[model.Lane]int64{}
	for _, e := range state.Entries() {
		lanes[e.Lane] = f.lanes[e.Lane]
		if !e.Claimed && !e.Ended && heads[e.Lane] == 0 {
			heads[e.Lane] = e.Seq
		}
	}
	var complaints []string
	for lane, got := range lanes {
		next := state.LastPlace(lane) + 1
		head := cmp.Or(heads[lane], next)
		if lane != model.ReleaseLane(lane.Queue) && (got.NextSeq != next || got.ClaimSeq != head) {
			complaints = append(complaints, fmt.Sprintf(
				"queue %q, priority %d, shard %d has next_seq %d and claim_seq %d in the engine, and %d and %d in the model",
				lane.Queue, lane.Priority, lane.Shard, got.NextSeq, got.ClaimSeq, next, head))
		}
	}
	if len(complaints) == 0 {
		return ""
	}
	return slices.Min(complaints)
}
