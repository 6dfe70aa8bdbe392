package enginetest

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/braid/braid"

func goCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Stderr = t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatalf("go %s: %v", strings.Join(args, " "), err)
	}
	return output
}

// linked returns those of the packages that a pattern links which lie under one of some paths.
func linked(t *testing.T, pattern string, paths ...string) []string {
	t.Helper()
	return slices.DeleteFunc(strings.Fields(string(goCommand(t, "list", "-deps", module+pattern))), func(pkg string) bool {
		return !slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(pkg+"/", path+"/") })
	})
}

func TestImportRules(t *testing.T) {
	t.Parallel()
	if len(linked(t, "/impl", "github.com/jackc")) == 0 {
		t.Fatal("the check does not even find pgx")
	}
	// What an application imports links none of the checkers and none of the command line.
	tools := []string{
		module + "/model", module + "/internal", module + "/traces", module + "/linearizability", module + "/proptest",
		"pgregory.net/rapid", "github.com/anishathalye/porcupine", "github.com/testcontainers", "github.com/fergusstrange",
		"github.com/spf13", "golang.org/x/term", "github.com/prometheus", "go.opentelemetry.io/otel/sdk",
	}
	// A model or a judge that shared code with the engine would share its bugs.
	engine := []string{module + "/impl", module + "/internal", "github.com/jackc", "database/sql"}
	for pattern, forbidden := range map[string][]string{
		"/model/...":           slices.Concat(engine, []string{module + "/traces", "net"}),
		"/linearizability/...": slices.Concat(engine, []string{module + "/model"}),
		"/traces/...":          slices.Concat(engine, []string{module + "/model"}),
		"/impl":                slices.Concat(tools, []string{"testing"}),
		"/dashboard":           slices.Concat(tools, []string{"testing"}),
		"/impl/braidtest":      tools,
	} {
		if found := linked(t, pattern, forbidden...); len(found) > 0 {
			t.Errorf("%s links %v", pattern, found)
		}
	}
}

func TestOnlyTheHarnessImportsBothTheEngineAndTheModel(t *testing.T) {
	t.Parallel()
	var both []string
	for line := range strings.Lines(string(goCommand(t, "list", "-e", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/..."))) {
		if fields := strings.Fields(line); slices.Contains(fields[1:], module+"/impl") && slices.Contains(fields[1:], module+"/model") {
			both = append(both, fields[0])
		}
	}
	if !slices.Equal(both, []string{module + "/internal/check/harness"}) {
		t.Errorf("both are imported by %v", both)
	}
}

func TestTheModuleCanBeInstalledAndHasNoPeers(t *testing.T) {
	t.Parallel()
	var file struct {
		Replace []json.RawMessage
		Require []struct{ Path string }
	}
	if err := json.Unmarshal(goCommand(t, "mod", "edit", "-json"), &file); err != nil || len(file.Require) == 0 {
		t.Fatalf("go.mod has %d requirements: %v", len(file.Require), err)
	}
	if len(file.Replace) > 0 {
		t.Errorf("go install refuses a module that has a replace: %s", file.Replace)
	}
	for _, required := range file.Require {
		if strings.HasPrefix(required.Path, "github.com/riverqueue/") {
			t.Errorf("%s belongs in bench/go.mod", required.Path)
		}
	}
}
