package compat_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestCommandLine holds all that needs the binary, since linking one is slow.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	binary := build(t)
	commands, verdicts := commandSurface(t, binary), traceSurface(t, binary)
	t.Run("commands and flags", func(t *testing.T) { holdSurface(t, "cli.txt", commands) })
	t.Run("saved traces", func(t *testing.T) { holdSurface(t, "traces.txt", verdicts) })

	faulty := build(t,
		edit{"cmd/braid/root.go", "newWhyCommand(a),", ""},
		edit{"cmd/braid/root.go", `"schema", "braid"`, `"namespace", "braid"`},
		edit{"cmd/braid/root.go", `StringVar(&a.databaseURL, "database-url", "", "PostgreSQL ` + "`URL`", `Bool("database-url", false, "`},
		edit{"traces/history.go", `json:"applied,`, `json:"effects,`},
	)
	t.Run("a changed command is caught", func(t *testing.T) {
		wantGone(t, commands, commandSurface(t, faulty), "braid why", "--schema", "--database-url")
	})
	t.Run("a trace that no longer opens is caught", func(t *testing.T) {
		wantGone(t, verdicts, traceSurface(t, faulty), "fail/applied-twice.jsonl")
	})
}

func build(t *testing.T, edits ...edit) (binary string) {
	t.Helper()
	folder := t.TempDir()
	replace := map[string]string{}
	for path, text := range overlay(t, edits...) {
		file := must(os.CreateTemp(folder, "*.go"))(t)
		must(file.Write(text))(t)
		must(0, file.Close())(t)
		replace[path] = file.Name()
	}
	binary, list := filepath.Join(folder, "braid"), filepath.Join(folder, "overlay.json")
	must(0, os.WriteFile(list, must(json.Marshal(map[string]any{"Replace": replace}))(t), 0o644))(t)
	command := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s", "-overlay", list, "-o", binary, "../cmd/braid")
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// helpFlag matches a flag's line of the help: its letter, its name, and the name of its value.
var helpFlag = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  `)

// commandSurface finds the commands as a shell's completion would, and their flags in their help.
func commandSurface(t *testing.T, binary string, path ...string) []string {
	t.Helper()
	run := func(args ...[]string) string {
		return string(must(exec.CommandContext(t.Context(), binary, slices.Concat(args...)...).Output())(t))
	}
	command := strings.Join(append([]string{"braid"}, path...), " ")
	lines := []string{command}
	_, flags, _ := strings.Cut(run(path, []string{"--help"}), "\nFlags:\n")
	for _, m := range helpFlag.FindAllStringSubmatch(flags, -1) {
		letter, flag := m[1], m[2]
		if m[3] != "" {
			flag += " VALUE"
		}
		if lines = append(lines, command+" "+flag); letter != "" {
			lines = append(lines, command+" "+letter+" is "+flag)
		}
	}
	for line := range strings.Lines(run([]string{"__complete"}, path, []string{""})) {
		if word, _, described := strings.Cut(line, "\t"); described && word != "help" && word[0] != '-' { // a required flag is offered too
			lines = append(lines, commandSurface(t, binary, append(slices.Clone(path), word)...)...)
		}
	}
	return lines
}
