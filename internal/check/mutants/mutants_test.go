package mutants_test

import (
	"strings"
	"testing"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// A fault must fit both the functions that Migrate installs and their sources.
func TestEveryFaultFitsTheEngine(t *testing.T) {
	h, err := harness.Open(t.Context(), testdb.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	t.Chdir("../../..")
	for _, fault := range mutants.All {
		if _, err := fault.Sources(); err != nil {
			t.Error(err)
		}
		if fault.InGo() {
			continue
		}
		restore, err := fault.Plant(t.Context(), h.Pool())
		if err == nil {
			err = restore(t.Context())
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func TestAFaultThatNoLongerFitsIsAnError(t *testing.T) {
	t.Chdir("../../..")
	stale := mutants.Fault{Name: "stale", Edits: []mutants.Edit{{Function: "claim", Old: "no such text"}}}
	if _, err := stale.Sources(); err == nil || !strings.Contains(err.Error(), "0 times") {
		t.Fatalf("got %v", err)
	}
}
