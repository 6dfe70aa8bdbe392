package proptest_test

import (
	"path/filepath"
	"testing"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/traces"
)

// A saved history keeps its verdict for ever. A saved plan passes on today's
// engine, even if the history beside it is that of a bug.
func TestSavedTraces(t *testing.T) {
	paths, err := filepath.Glob("../traces/*/*.jsonl")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no saved traces: %v", err)
	}
	h := open(t)
	for _, path := range paths {
		folder := filepath.Base(filepath.Dir(path))
		t.Run(folder+"/"+filepath.Base(path), func(t *testing.T) {
			trace, err := traces.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if len(trace.History) > 0 || folder == "fail" {
				recorded, err := harness.Judge(trace)
				if err != nil {
					t.Fatal(err)
				}
				if folder == "pass" && !recorded.OK() || folder == "fail" && recorded.Counts[trace.Violates] == 0 {
					t.Errorf("want a violation of %q, got:\n%s", trace.Violates, recorded.Story())
				}
			}
			if len(trace.Plan) > 0 {
				run, err := h.Run(t.Context(), trace)
				if err != nil {
					t.Fatal(err)
				}
				if !run.OK() {
					t.Errorf("replayed:\n%s", run.Story())
				}
			}
		})
	}
}
