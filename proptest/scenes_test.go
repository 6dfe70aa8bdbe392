package proptest_test

import (
	"testing"

	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/traces"
)

// Each fault shows only in one scene or to one comparison, and the first plans must catch it.
func TestTheOpeningsCatchNarrowFaults(t *testing.T) {
	for name, edit := range map[string]mutants.Edit{
		"the sweep's mark passes a longer lease": {
			Function: "sweep", Old: "AND c.last_seq <= v_due.last_seq", New: "AND c.last_seq <= v_due.last_seq AND c.expires_at <= v_now",
		},
		"CompleteTx keeps a fingerprint":                {Function: "complete_in_tx", Old: "p_in_callers_tx => true", New: "p_in_callers_tx => true, p_has_unique => false"},
		"a deadline is told as a stopped heartbeat":     {Function: "rescue", Old: "l.expires_at >= c.expires_at", New: "l.expires_at > c.expires_at"},
		"a claim spends no token":                       {Function: "spend_tokens", Old: "p_now) - p_jobs", New: "p_now)"},
		"Counts leaves out the jobs that have no place": {Function: "count_jobs", Old: "sum(l.size)", New: "0"},
	} {
		t.Run(name, func(t *testing.T) {
			h := open(t)
			if _, err := (mutants.Fault{Name: name, Edits: []mutants.Edit{edit}}).Plant(t.Context(), h.Pool()); err != nil {
				t.Fatal(err)
			}
			first := batch("steps")
			first.Size = 50
			for plan := range first.Plans() {
				if run, err := h.Run(t.Context(), plan); err != nil {
					t.Fatal(err)
				} else if !run.OK() {
					return
				}
			}
			t.Errorf("it survived %d plans", first.Size)
		})
	}
}

// The job has given its fingerprint up, but its successor's transaction has locked the row.
func TestAMoveMayWaitForATwinThatItNoLongerKeepsOut(t *testing.T) {
	unique := func(job int64) []traces.NewJob { return []traces.NewJob{{Job: job, Unique: "u"}} }
	run, err := open(t).Run(t.Context(), &traces.Trace{Plan: []traces.Step{
		{Do: traces.Enqueue, Queue: "q", Jobs: unique(1)},
		{Do: traces.Claim, Queue: "q"},
		{Do: traces.Fail, Job: 1, As: traces.AsRetry, Seconds: 10},
		{Do: traces.Enqueue, Tx: "t", Queue: "q", Jobs: unique(2)},
		{Do: traces.Move, Job: 1, Queue: "r"},
		{Do: traces.Commit, Tx: "t"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if !run.OK() || run.Followed != len(run.Plan) {
		t.Errorf("%d steps agree: %s", run.Followed, run.Story())
	}
}
