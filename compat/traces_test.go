package compat_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/braid/braid/traces"
)

// traceSurface gives each saved trace's digest and the verdict of braid check. With the digest, a change
// of format cannot pass by rewriting the traces too. Those that TLC writes follow the specs, and are left out.
func traceSurface(t *testing.T, binary string) (lines []string) {
	t.Helper()
	page := filepath.Join(t.TempDir(), "timeline.html")
	for _, path := range must(filepath.Glob("../traces/*/*.jsonl"))(t) {
		if strings.HasPrefix(filepath.Base(path), "tlc-") {
			continue
		}
		line := fmt.Sprintf("%s/%s sha256:%.8x", filepath.Base(filepath.Dir(path)), filepath.Base(path), sha256.Sum256(must(os.ReadFile(path))(t)))
		if len(must(traces.ReadFile(path))(t).History) == 0 {
			lines = append(lines, line+" opens")
			continue
		}
		check := exec.CommandContext(t.Context(), binary, "check", "--json", "--timeline", page, path)
		out, err := check.Output()
		if check.ProcessState == nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprintf("%s exits %d", line, check.ProcessState.ExitCode()))
		var verdict struct{ Counts map[string]int }
		if len(out) > 0 {
			must(0, json.Unmarshal(out, &verdict))(t)
		}
		for _, guarantee := range slices.Sorted(maps.Keys(verdict.Counts)) {
			lines = append(lines, line+" violates "+guarantee)
		}
	}
	return lines
}
