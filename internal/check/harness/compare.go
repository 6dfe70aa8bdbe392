package harness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/braid/braid/linearizability"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// A difference ends a comparison with the model.
type difference struct {
	at              *record
	what, endangers string
	// undecided says that the model cannot tell what is right.
	undecided bool
}

func differs(endangers, format string, args ...any) *difference {
	return &difference{what: fmt.Sprintf(format, args...), endangers: endangers}
}

func undecided(at *record, why string) *difference {
	return &difference{at: at, what: why, undecided: true}
}

func (f *follower) compareAnswers(before model.State, got, want []traces.Op) *difference {
	if slices.EqualFunc(got, want, sameOp) {
		return nil
	}
	if slices.EqualFunc(withoutDetails(got), withoutDetails(want), sameOp) {
		op, wantOp := firstDifference(got, want, sameOp)
		g, w := firstDifference(op.Jobs, wantOp.Jobs, func(a, b traces.Job) bool { return a == b })
		return differs(jobRecord, "the engine answered %q for job %d, and the model %q", g.Detail, g.Job, w.Detail)
	}
	return differs(f.endangeredByAnswers(before, got, want), "the engine answered [%s] and the model [%s]", list(got), list(want))
}

func (f *follower) checkModel() *difference {
	err := f.oracle.state.Check()
	if err == nil {
		return nil
	}
	guarantee, _, _ := strings.Cut(err.Error(), ":")
	return differs(guarantee, "the engine and the model agree on a state that breaks %s", strings.ReplaceAll(err.Error(), "\n", "; "))
}

func sameOp(a, b traces.Op) bool {
	if a.Op == traces.Rescue || a.Op == traces.Move || a.Op == traces.Discard {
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

func (f *follower) compareState() *difference {
	// The views show the places that would be given out now.
	state, _ := f.oracle.state.PlaceAll()
	live := liveEntries(state)
	for _, j := range state.Jobs() {
		want := observed(traces.Job{Job: f.oracle.numbers[j.ID], Queue: j.Queue, State: string(j.State), Shard: j.Shard, Attempt: j.Attempt})
		got, shown := f.jobs[want.Job]
		if !shown && f.forgettable[want.Job] {
			continue
		}
		if !shown {
			return differs(linearizability.NoLoss, "the engine has lost what the model has as %s", want)
		}
		gotDetail, wantDetail := got.Detail, storedInModel(j, live[j.ID]).detail(j.State)
		if got.Detail = ""; got != want {
			return differs(endangeredByState(got, want), "the engine shows %s and the model %s", got, want)
		}
		if f.untimed[want.Job] {
			gotDetail, _, _ = strings.Cut(gotDetail, timesMark)
			wantDetail, _, _ = strings.Cut(wantDetail, timesMark)
		}
		if f.detailed && gotDetail != wantDetail {
			return differs(jobRecord, "the engine shows %s with %q, and the model with %q", got, gotDetail, wantDetail)
		}
	}
	for _, n := range slices.Sorted(maps.Keys(f.jobs)) {
		if _, exists := state.Job(f.oracle.ids[n]); !exists {
			return differs(linearizability.OneOutcome, "the engine shows %s, which the model does not have", f.jobs[n])
		}
	}
	return f.compareLanes(state)
}

// liveEntries returns the entry of each job that is placed in a lane.
func liveEntries(state model.State) map[model.JobID]model.Entry {
	live := map[model.JobID]model.Entry{}
	for _, e := range state.Entries() {
		if !e.Ended {
			live[e.Job] = e
		}
	}
	return live
}

// headsOf returns the first unclaimed place of each lane that has entries, or 0.
func headsOf(state model.State) map[model.Lane]int64 {
	heads := map[model.Lane]int64{}
	for _, e := range state.Entries() {
		if heads[e.Lane] == 0 {
			heads[e.Lane] = 0
			if !e.Claimed && !e.Ended {
				heads[e.Lane] = e.Seq
			}
		}
	}
	return heads
}

func (f *follower) compareLanes(state model.State) *difference {
	lanes, heads := maps.Clone(f.lanes), headsOf(state)
	for lane := range heads {
		lanes[lane] = f.lanes[lane]
	}
	var complaints []string
	for lane, got := range lanes {
		next := state.LastPlace(lane) + 1
		head := cmp.Or(heads[lane], next)
		if lane.Priority > 0 && (got.NextSeq != next || got.ClaimSeq != head) {
			complaints = append(complaints, fmt.Sprintf(
				"queue %q, priority %d, shard %d has next_seq %d and claim_seq %d in the engine, and %d and %d in the model",
				lane.Queue, lane.Priority, lane.Shard, got.NextSeq, got.ClaimSeq, next, head))
		}
	}
	if len(complaints) == 0 {
		return nil
	}
	return differs(linearizability.LaneFIFO, "%s", slices.Min(complaints))
}
