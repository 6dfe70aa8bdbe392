package compat_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/braid/braid/internal/testdb"
)

var record = flag.Bool("record", false, "add what is new to the released surface, and store a database if the released schema has none")

func TestMain(m *testing.M) { testdb.Main(m) }

const module = "github.com/braid/braid/"

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// differ returns the released lines that are gone, and the current ones that are not yet recorded.
func differ(released, current []string) (gone, added []string) {
	without := func(lines, others []string) []string {
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	}
	return without(released, current), without(current, released)
}

// holdSurface compares a surface, one promise to a line, with its file. Recording only ever adds.
func holdSurface(t *testing.T, name string, current []string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	released := strings.FieldsFunc(string(must(os.ReadFile(path))(t)), func(r rune) bool { return r == '\n' })
	gone, added := differ(released, current)
	for _, line := range gone {
		t.Errorf("released, and now changed or gone: %s", line)
	}
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, added...))))
		must(0, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))(t)
		return
	}
	for _, line := range added {
		t.Errorf("new; if it is meant to last, run go test ./compat -record: %s", line)
	}
}

// wantGone checks that a planted fault takes away a line with each of the fragments, and no other line.
func wantGone(t *testing.T, before, after []string, fragments ...string) {
	t.Helper()
	gone, _ := differ(before, after)
	for _, fragment := range fragments {
		if !slices.ContainsFunc(gone, func(line string) bool { return strings.Contains(line, fragment) }) {
			t.Errorf("the guard missed %q; it lost %q", fragment, gone)
		}
	}
	for _, line := range gone {
		if !slices.ContainsFunc(fragments, func(fragment string) bool { return strings.Contains(line, fragment) }) {
			t.Errorf("the guard lost a promise that still holds: %s", line)
		}
	}
}

// An edit changes a file of the repository or, with no old text, adds one.
type edit struct{ path, old, new string }

// overlay returns the edited files by their absolute paths, and leaves the disk alone.
func overlay(t *testing.T, edits ...edit) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, e := range edits {
		path := must(filepath.Abs(filepath.Join("..", e.path)))(t)
		if files[path] == nil && e.old != "" {
			files[path] = must(os.ReadFile(path))(t)
		}
		if !strings.Contains(string(files[path]), e.old) {
			t.Fatalf("%s no longer has %q", e.path, e.old)
		}
		files[path] = []byte(strings.Replace(string(files[path]), e.old, e.new, 1))
	}
	return files
}
