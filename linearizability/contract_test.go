package linearizability_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/braid/braid/linearizability"
	"github.com/braid/braid/traces"
)

func enqueue(call, ret int64, numbers ...int64) traces.Op {
	op := traces.Op{Op: traces.Enqueue, Call: call, Return: ret, Queue: "q"}
	for _, n := range numbers {
		op.Jobs = append(op.Jobs, traces.Job{Job: n, Key: "k"})
	}
	return op
}

func verdict(t *testing.T, history []traces.Op, claimCalled int64, order ...int64) []string {
	t.Helper()
	return slices.Sorted(maps.Keys(judged(t, history, claimCalled, order...).Counts))
}

// judged judges a history after which one claim takes the given jobs, in that order.
func judged(t *testing.T, history []traces.Op, claimCalled int64, order ...int64) *linearizability.Report {
	t.Helper()
	var jobs []traces.Job
	for i, n := range order {
		jobs = append(jobs, traces.Job{Job: n, LaneSeq: int64(i + 1), Attempt: 1})
	}
	history = append(slices.Clip(history),
		traces.Op{Op: traces.Claim, Call: claimCalled, Return: 21, Queue: "q", Jobs: jobs},
		traces.Op{Op: traces.Complete, Call: 22, Return: 23, Jobs: jobs},
		traces.Op{Op: traces.Drain, Call: 24, Return: 25})
	return check(t, &traces.Trace{History: history})
}

func TestOnlyCommitsThatOverlapGoEitherWay(t *testing.T) {
	overlapping := []traces.Op{enqueue(1, 4, 1, 2), enqueue(2, 3, 3)}
	inTurn := []traces.Op{enqueue(1, 2, 1, 2), enqueue(3, 4, 3)}
	both := []string{linearizability.KeyOrder, linearizability.LaneFIFO}
	for _, c := range []struct {
		name    string
		history []traces.Op
		order   []int64
		want    []string
	}{
		{"the slow commit first", overlapping, []int64{1, 2, 3}, nil},
		{"the slow commit last", overlapping, []int64{3, 1, 2}, nil},
		{"interleaved", overlapping, []int64{1, 3, 2}, nil},
		{"a transaction out of its own order", overlapping, []int64{2, 3, 1}, both},
		{"in turn", inTurn, []int64{1, 2, 3}, nil},
		{"a later commit first", inTurn, []int64{3, 1, 2}, both},
		{"a later commit in between", inTurn, []int64{1, 3, 2}, both},
	} {
		if got := verdict(t, c.history, 20, c.order...); !slices.Equal(got, c.want) {
			t.Errorf("%s: violates %v, want %v", c.name, got, c.want)
		}
	}
}

func TestStrictBindsAClaimThatWasCalledBeforeIt(t *testing.T) {
	strict := traces.Op{Op: traces.SetQueue, Call: 4, Return: 5, Queue: "q", Strict: true}
	if got := verdict(t, []traces.Op{strict, enqueue(6, 7, 1, 2)}, 3, 1, 2); !slices.Equal(got, []string{linearizability.StrictKeys}) {
		t.Errorf("jobs enqueued after the setting: violates %v, want StrictKeys", got)
	}
	if got := verdict(t, []traces.Op{enqueue(1, 2, 1, 2), strict}, 3, 1, 2); got != nil {
		t.Errorf("jobs enqueued before it: violates %v", got)
	}
}

// moved has jobs 1 and 2 enqueued elsewhere, and moved to the queue from time 6 on.
func moved() []traces.Op {
	elsewhere := enqueue(1, 2, 1, 2)
	elsewhere.Queue = "other"
	return []traces.Op{
		elsewhere,
		{Op: traces.Move, Call: 6, Return: 7, Queue: "q", Jobs: []traces.Job{{Job: 1}}},
		{Op: traces.Move, Call: 8, Return: 9, Queue: "q", Jobs: []traces.Job{{Job: 2}}},
	}
}

func TestPauseBindsAClaimThatWasCalledBeforeIt(t *testing.T) {
	pause := traces.Op{Op: traces.Pause, Call: 4, Return: 5, Queue: "q"}
	lost, resume := pause, traces.Op{Op: traces.Resume, Call: 20, Return: 30, Queue: "q"}
	lost.Result = traces.Unknown
	broken := []string{linearizability.Conformance}
	for _, c := range []struct {
		name    string
		history []traces.Op
		called  int64
		want    []string
	}{
		{"jobs enqueued after it", []traces.Op{pause, enqueue(6, 7, 1, 2)}, 3, broken},
		{"a claim called after it", []traces.Op{enqueue(1, 2, 1, 2), pause}, 6, broken},
		{"jobs enqueued before it", []traces.Op{enqueue(1, 2, 1, 2), pause}, 3, nil},
		{"a resume that overlaps the claim", []traces.Op{pause, enqueue(6, 7, 1, 2), resume}, 3, nil},
		{"a pause whose answer was lost", []traces.Op{lost, enqueue(6, 7, 1, 2)}, 3, nil},
	} {
		if got := verdict(t, c.history, c.called, 1, 2); !slices.Equal(got, c.want) {
			t.Errorf("%s: violates %v, want %v", c.name, got, c.want)
		}
	}
}

func TestSettingsBindAJobThatWasMovedInAfterThem(t *testing.T) {
	for want, setting := range map[string]traces.Op{
		linearizability.StrictKeys:  {Op: traces.SetQueue, Call: 4, Return: 5, Queue: "q", Strict: true},
		linearizability.Conformance: {Op: traces.Pause, Call: 4, Return: 5, Queue: "q"},
	} {
		if got := verdict(t, append(moved(), setting), 3, 1, 2); !slices.Equal(got, []string{want}) {
			t.Errorf("after %s: violates %v, want %s", setting, got, want)
		}
	}
}

func TestAVerdictSaysWhatItLeftOpen(t *testing.T) {
	strict := traces.Op{Op: traces.SetQueue, Call: 4, Return: 5, Queue: "q", Strict: true}
	movesOn := traces.Op{Op: traces.SetQueue, Queue: "q", Strict: true, MoveOn: true}
	pause := traces.Op{Op: traces.Pause, Call: 4, Return: 5, Queue: "q"}
	cancel := traces.Op{Op: traces.Cancel, Call: 3, Return: 4, Jobs: []traces.Job{{Job: 2}}}
	for _, c := range []struct {
		report *linearizability.Report
		want   string
	}{
		{judged(t, []traces.Op{enqueue(1, 2, 1)}, 3, 1), ""},
		{judged(t, []traces.Op{enqueue(1, 2, 1), strict}, 6, 1), ""},
		{judged(t, []traces.Op{enqueue(1, 2, 1, 2), strict}, 3, 1, 2), "StrictKeys, for claims that overlap a change of that setting (2)"},
		{judged(t, []traces.Op{enqueue(1, 2, 1), pause}, 3, 1), "Pause, for claims that overlap"},
		{judged(t, []traces.Op{movesOn, enqueue(1, 2, 1)}, 3, 1), "in a queue that moves on"},
		{judged(t, []traces.Op{enqueue(1, 2, 1, 2), cancel}, 5, 1), "never claimed (1)"},
		{check(t, read(t, "../traces/pass/unrecorded-rescue.jsonl")), "the history is partial"},
		{check(t, read(t, "../traces/pass/strict-key-through-a-retry.jsonl")), "KeyOrder, for claims after a job's first"},
	} {
		if got := strings.Join(c.report.Unchecked, "; "); !c.report.OK() || !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("left open %q, want %q; violations: %v", got, c.want, c.report.Violations)
		}
	}
}
