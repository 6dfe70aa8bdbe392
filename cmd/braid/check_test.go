package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func savedTrace(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", "traces", name+".jsonl"))
	must(t, err)
	return path
}

func wantVerdict(t *testing.T, got result, code int, text string) {
	t.Helper()
	if got.code != code || !strings.Contains(got.stdout+got.stderr, text) {
		t.Errorf("got %+v, want exit status %d and %q", got, code, text)
	}
}

func TestCheckJudgesWithoutADatabase(t *testing.T) {
	t.Parallel()
	c := offline(t)
	c.env = append(c.env, "BRAID_TEST_DATABASE_URL=host="+c.dir)
	wantVerdict(t, c.run("check", savedTrace(t, "pass/gap")), 0, "Every guarantee holds")

	wantVerdict(t, c.run("check", savedTrace(t, "pass/unrecorded-rescue")), 0, "Not checked: that each attempt had ended")
	wantVerdict(t, c.run("check", savedTrace(t, "pass/gap"), "--json"), 0, "NoStarvation, routing")

	swap := savedTrace(t, "fail/swap-in-a-lane")
	wantVerdict(t, c.run("check", swap, "--timeline", "page.html"), 1, "LaneFIFO is violated")
	page, err := os.ReadFile(filepath.Join(c.dir, "page.html"))
	if err != nil || !strings.Contains(string(page), "job 2 was claimed before job 1") {
		t.Errorf("the timeline does not tell the story: %v", err)
	}

	var verdict verdictJSON
	must(t, json.Unmarshal([]byte(c.run("check", swap, "--timeline", "page.html", "--json").stdout), &verdict))
	if verdict.OK || verdict.Counts["LaneFIFO"] != 1 || len(verdict.Violations[0].Operations) != 4 {
		t.Errorf("got %+v", verdict)
	}
}

func TestCheckAndReplayNameWhatTheyCannotRead(t *testing.T) {
	t.Parallel()
	c := offline(t)
	const header, end = `{"braid_trace":1}` + "\n", `{"end":true}`
	for text, want := range map[string]string{
		"":                       "line 1: the file is empty",
		`{"braid_trace":7}`:      "line 1: the trace has version 7",
		header + `{"do":"cla`:    "line 2: the line is truncated",
		header + `{"do":"tick"}`: "line 2: the trace is truncated",
		header + end:             "has no",
	} {
		must(t, os.WriteFile(filepath.Join(c.dir, "trace"), []byte(text), 0o600))
		wantVerdict(t, c.run("check", "trace"), 2, want)
		wantVerdict(t, c.run("replay", "trace"), 2, want)
	}
	must(t, os.WriteFile(filepath.Join(c.dir, "trace"), []byte(header+`{"op":"note"}`+"\n"+end), 0o600))
	wantVerdict(t, c.run("check", "trace"), 2, `no "drain"`)
	wantVerdict(t, c.run("check", "missing"), 2, "missing")
}
