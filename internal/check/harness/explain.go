package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Explain saves a failing run in dir, shrinks it for a time, and tells the plan, the story and how to
// see them again. It tells those even if it cannot save them.
func (h *Harness) Explain(ctx context.Context, failure *Run, dir string, limit time.Duration) (string, error) {
	save := func(run *Run, stage string) (string, error) {
		path, err := filepath.Abs(filepath.Join(dir, fmt.Sprintf("%s-%d-%s.jsonl", run.Mode, run.Seed, stage)))
		return path, cmp.Or(err, os.MkdirAll(dir, 0o750), run.Save(path))
	}
	first, firstErr := save(failure, "first") // before anything else can go wrong
	shrunk := h.Shrink(ctx, failure, limit)
	if shrunk == failure && h.fail(ctx, failure.Trace, time.Now().Add(limit)) == nil {
		return fmt.Sprintf("The plan:\n\n%s\n%s\n"+
			"It did not happen again, but the saved history shows that it did once. Judge that, or try the plan, with:\n\n"+
			"\tgo run ./cmd/braid check %[3]s\n\tgo run ./cmd/braid replay %[3]s\n", failure.Steps(), failure.Story(), first), firstErr
	}
	path, err := save(shrunk, "shrunk")
	text := fmt.Sprintf("The plan, shrunk from %d steps:\n\n%s\n%s\nRepeat it with:\n\n\tgo run ./cmd/braid replay %s\n",
		len(failure.Plan), shrunk.Steps(), shrunk.Story(), path)
	if !Repeatable(shrunk.Trace) {
		text += fmt.Sprintf("\nIt can go several ways. Judge the saved history with:\n\n\tgo run ./cmd/braid check %s\n", path)
	}
	return text, cmp.Or(firstErr, err)
}

// Steps lists the plan's steps as the trace has them, under the numbers that stories use.
func (r *Run) Steps() string {
	var b strings.Builder
	for i, s := range r.Plan {
		line, _ := json.Marshal(s) // a step has only strings, numbers and booleans
		fmt.Fprintf(&b, "  step %d: %s\n", i+1, line)
	}
	return b.String()
}
