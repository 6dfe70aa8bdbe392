package main

import "testing"

func TestReplayRunsThePlanAndNotTheHistory(t *testing.T) {
	t.Parallel()
	c := offline(t)
	mended := savedTrace(t, "fail/bug-lanes-unsorted-by-set-constraints")
	wantVerdict(t, c.run("check", mended, "--timeline", "page.html"), 1, "NoDeadlock is violated")
	wantVerdict(t, c.run("check", mended, "--timeline", "page.html"), 1, `step 1: {"do":`)
	wantVerdict(t, c.run("replay", mended, "--out", "again.jsonl"), 0, "Every guarantee holds")
	wantVerdict(t, c.run("check", "again.jsonl"), 0, "Every guarantee holds")
}
