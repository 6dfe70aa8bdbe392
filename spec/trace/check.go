package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/braid/braid/internal/check/tlc"
)

// history is the text of the module History, which names its spec and has one event a line.
type history string

// eventsShown is how many events a rejection lists, ending in the one that it names.
const eventsShown = 6

var (
	specLine  = regexp.MustCompile(`(?m)^\\\* Spec: (\w+)$`)
	eventLine = regexp.MustCompile(`(?m)^\(\* \d+ \*\) .*\]`)
	stuckAt   = regexp.MustCompile(`^event (\d+),`)
)

func newHistory(spec string, events []tlc.Record) history {
	lines := make([]string, len(events))
	for i, e := range events {
		lines[i] = fmt.Sprintf("(* %d *) %s", i+1, tlc.Format(e))
	}
	return history(fmt.Sprintf("---- MODULE History ----\n\\* Spec: %s\nLog == <<\n%s\n>>\n====\n", spec, strings.Join(lines, ",\n")))
}

// check returns an error unless some behaviour of the spec has all the events and keeps the invariants.
func (h history) check(ctx context.Context, specDir string) (states int, err error) {
	named := specLine.FindStringSubmatch(string(h))
	if named == nil {
		return 0, errors.New(`this is not a saved history: it has no line "\* Spec: NAME"`)
	}
	spec := named[1]
	r, err := h.search(ctx, specDir, spec)
	switch {
	case err != nil:
		return 0, err
	case len(r.Printed) == 0:
		return 0, fmt.Errorf("TLC came to no event of this history of %s", spec)
	case r.Violated != "":
		return r.States, fmt.Errorf("%s allows this history, and violates %s on the way:\n%s", spec, r.Violated, r.Trace)
	}
	furthest := r.Printed[len(r.Printed)-1]
	if furthest == "accepted" {
		return r.States, nil
	}
	return r.States, fmt.Errorf("%s has no action for this history's next step, in any order: %s.\n%s", spec, furthest, h.leadingTo(furthest))
}

func (h history) leadingTo(furthest string) string {
	events, stuck := eventLine.FindAllString(string(h), -1), stuckAt.FindStringSubmatch(furthest)
	if stuck == nil {
		return ""
	}
	n, _ := strconv.Atoi(stuck[1])
	n = min(n, len(events))
	return strings.Join(events[max(n-eventsShown, 0):n], "\n")
}

// search gathers the modules in one folder, which is where TLC looks for them.
func (h history) search(ctx context.Context, specDir, spec string) (r tlc.Result, err error) {
	jar, err := tlc.Jar(ctx)
	if err != nil {
		return r, err
	}
	dir, err := os.MkdirTemp("", "braid-history-")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for _, from := range []string{"tla", filepath.Join("trace", "tla")} {
		if err := os.CopyFS(dir, os.DirFS(filepath.Join(specDir, from))); err != nil {
			return r, fmt.Errorf("%w; run this from the root of the repository", err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "History.tla"), []byte(h), 0o600); err != nil {
		return r, err
	}
	return tlc.Search(ctx, jar, dir, "Trace"+spec)
}
