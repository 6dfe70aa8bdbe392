package lab_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braid/braid/internal/check/lab"
	"github.com/braid/braid/internal/check/mutate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPlanReachesSomeFaultsAndFailsOnOneThatItReaches(t *testing.T) {
	t.Chdir("../../..")
	all, err := mutate.All(os.DirFS("."), 1)
	must(t, err)
	find := func(in string, rule mutate.Rule) mutate.Fault {
		return all[slices.IndexFunc(all, func(f mutate.Fault) bool { return f.In == in && f.Rule == rule })]
	}
	inSQL, inGo := find("braid.lane_heads", mutate.FlipComparison), find("claim", mutate.DropStatement)
	unmet := []mutate.Fault{find("braid.accept_copy", mutate.DropStatement), find("keepEndingStalls", mutate.ShiftBound)}

	l, err := lab.Open()
	must(t, err)
	defer func() { must(t, l.Close()) }()
	b, err := l.NewBench(t.Context())
	must(t, err)
	defer func() { must(t, b.Close()) }()
	plans, err := l.Plans()
	must(t, err)
	plan := plans[slices.IndexFunc(plans, func(c lab.Check) bool { return strings.HasPrefix(c.Name, "races/") })]

	// Every probe is in place, so each must compile and leave the engine working.
	must(t, b.LoadProbes(all))
	if failure, err := b.Run(t.Context(), 2*time.Minute, plan); failure != nil || err != nil {
		t.Fatalf("with probes and no fault: %v, %v", failure, err)
	}
	reached, err := b.Reached(append(unmet, inSQL, inGo))
	if must(t, err); !slices.Equal(reached, []string{inSQL.ID, inGo.ID}) {
		t.Errorf("reached %v, want %s and %s", reached, inSQL.ID, inGo.ID)
	}

	v, err := lab.With(inSQL)
	must(t, err)
	must(t, b.Load(v))
	if failure, err := b.Run(t.Context(), 2*time.Minute, plan); failure == nil || failure.Check != plan.Name || err != nil {
		t.Errorf("with %s: %v, %v", inSQL.Shown, failure, err)
	}
}
