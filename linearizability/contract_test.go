package linearizability_test

import (
	"maps"
	"slices"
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

// verdict judges a history after which one claim takes the given jobs, in that order.
func verdict(t *testing.T, history []traces.Op, claimCalled int64, order ...int64) []string {
	t.Helper()
	var jobs []traces.Job
	for i, n := range order {
		jobs = append(jobs, traces.Job{Job: n, LaneSeq: int64(i + 1), Attempt: 1})
	}
	history = append(slices.Clip(history),
		traces.Op{Op: traces.Claim, Call: claimCalled, Return: 21, Queue: "q", Jobs: jobs},
		traces.Op{Op: traces.Complete, Call: 22, Return: 23, Jobs: jobs},
		traces.Op{Op: traces.Drain, Call: 24, Return: 25})
	return slices.Sorted(maps.Keys(check(t, &traces.Trace{History: history}).Counts))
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
