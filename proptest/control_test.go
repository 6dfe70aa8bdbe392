package proptest_test

import (
	"cmp"
	"os"
	"testing"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/proptest"
)

// searchControl returns how the first of some plans to fail did, or "".
func searchControl(t *testing.T, h *harness.Harness, plans int, reached map[string]int) string {
	t.Helper()
	seed := int(given(t, "rapid.seed")) * 1_000_003
	for i := range plans {
		difference, err := h.RunControl(t.Context(), proptest.ControlPlans().Example(seed+i), reached)
		if err != nil {
			t.Fatal(err)
		}
		if difference != "" {
			return difference
		}
	}
	return ""
}

func TestControl(t *testing.T) {
	h, plans, reached := open(t), 12, map[string]int{}
	if os.Getenv("BRAID_SOAK") != "" {
		plans = 300
	}
	if difference := searchControl(t, h, cmp.Or(int(given(t, "rapid.checks")), plans), reached); difference != "" {
		t.Fatal("\n" + difference)
	}
	t.Log(reached)
	for _, situation := range []string{
		"cancel in a transaction: scheduled", "cancel in a transaction: ready", "cancel in a transaction: blocked", "cancel in a transaction: running",
		"reschedule in a transaction: ready", "reschedule in a transaction: blocked", "retry in a transaction: scheduled",
		"a held job set aside", "an edit taken by a claim", "a lease lost to a change",
	} {
		if reached[situation] == 0 {
			t.Errorf("no plan has %s", situation)
		}
	}

	for _, fault := range []mutants.Fault{
		{Name: "a claim misses an open change", Edits: []mutants.Edit{{Function: "queue_has_changes", Old: "v_flagged OR", New: ""}}},
		{Name: "a completion misses a change", Edits: []mutants.Edit{{Function: "complete", Old: "braid.may_have_changes()", New: "false"}}},
	} {
		restore, err := fault.Plant(t.Context(), h.Pool())
		if err != nil {
			t.Fatal(err)
		}
		if searchControl(t, h, plans, map[string]int{}) == "" {
			t.Errorf("no plan fails when %s", fault.Name)
		}
		if err := restore(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}
