package mutants_test

import (
	"strings"
	"testing"

	"github.com/braid/braid/internal/check/mutants"
)

const schema = "../../../impl/internal/schema/code"

func TestEveryFaultFitsTheEngine(t *testing.T) {
	for _, fault := range mutants.All {
		if _, err := fault.Sources(schema); err != nil {
			t.Error(err)
		}
	}
}

func TestAFaultThatNoLongerFitsIsAnError(t *testing.T) {
	stale := mutants.Fault{Name: "stale", Edits: []mutants.Edit{{Function: "claim", Old: "no such text"}}}
	if _, err := stale.Sources(schema); err == nil || !strings.Contains(err.Error(), "0 times") {
		t.Fatalf("got %v", err)
	}
}
