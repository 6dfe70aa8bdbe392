package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/braid/braid/internal/check/mutants"
)

var failedTest = regexp.MustCompile(`(?m)^--- FAIL: (\w+)|^panic: test (timed out)`)

// ordinaryTests runs the engine's own tests on a build whose SQL has the fault,
// and names the first that fails.
func ordinaryTests(ctx context.Context, fault mutants.Fault) (string, error) {
	sources, err := fault.Sources("impl/internal/schema/code")
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "braid-mutant")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	replace := map[string]string{}
	for path, text := range sources {
		replace[path] = filepath.Join(dir, filepath.Base(path))
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	overlay := filepath.Join(dir, "overlay.json")
	text, _ := json.Marshal(map[string]any{"Replace": replace})
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return "", err
	}

	began := time.Now()
	output, err := exec.CommandContext(ctx, "go", "test", "-overlay", overlay, "-failfast", "-count=1", "-vet=off", "./impl/internal/enginetest").CombinedOutput()
	if err == nil {
		return notCaught, nil
	}
	failed := failedTest.FindSubmatch(output)
	if failed == nil {
		return "", fmt.Errorf("go test: %w\n%s", err, output)
	}
	return fmt.Sprintf("%.0f s, %s%s", time.Since(began).Seconds(), failed[1], failed[2]), nil
}
