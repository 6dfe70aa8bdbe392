package enginetest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const maxImporterModules = 35

// importerModules returns the modules in the go.sum of a new module that imports one package.
func importerModules(t *testing.T, pkg string) []string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.Abs("../../..")
	must(err)
	sums, err := os.ReadFile(filepath.Join(root, "go.sum")) // spares tidy the checksum database
	must(err)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":  fmt.Sprintf("module importer\nrequire %s v0.0.0\nreplace %[1]s => %q\ngo %s\n", module, root, goCommand(t, "list", "-m", "-f", "{{.GoVersion}}")),
		"go.sum":  string(sums),
		"main.go": fmt.Sprintf("package main\nimport _ %q\n", module+pkg),
	} {
		must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	goCommand(t, "-C", dir, "mod", "tidy")
	sums, err = os.ReadFile(filepath.Join(dir, "go.sum"))
	must(err)
	modules := map[string]bool{}
	for line := range strings.Lines(string(sums)) {
		modules[strings.Fields(line)[0]] = true
	}
	return slices.Sorted(maps.Keys(modules))
}

func TestAnImporterGetsFewModules(t *testing.T) {
	t.Parallel()
	if n := len(importerModules(t, "/internal/testdb")); n <= maxImporterModules {
		t.Fatalf("the check finds only %d modules behind the Docker client", n)
	}
	for _, pkg := range []string{"/impl", "/impl/braidtest", "/dashboard"} {
		modules := importerModules(t, pkg)
		t.Logf("%s: %d modules", pkg, len(modules))
		if len(modules) > maxImporterModules {
			t.Errorf("an importer of %s gets over %d modules; what the tests of each package that it links import counts too: %v",
				pkg, maxImporterModules, modules)
		}
	}
}

func TestTheCommandLinksNoDockerClient(t *testing.T) {
	t.Parallel()
	docker := []string{"github.com/testcontainers", "github.com/moby", "github.com/docker", "github.com/containerd"}
	if len(linked(t, "/internal/testdb", docker...)) == 0 {
		t.Fatal("the check does not even find the tests' client")
	}
	if found := linked(t, "/cmd/braid", docker...); len(found) > 0 {
		t.Errorf("braid links %v", found)
	}
}
