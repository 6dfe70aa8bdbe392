package compat_test

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// lastRelease is the commit whose programs, and whose stored data, must keep working.
const lastRelease = "92902b8afe9afbbcf5a768264232cbf1137572d4"

// releasedSource unpacks the last release into a folder of the test's own, and returns its path.
func releasedSource(t *testing.T) string {
	t.Helper()
	archive, folder := filepath.Join(t.TempDir(), "release.tar"), t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "git", "-C", "..", "archive", "--output", archive, lastRelease).CombinedOutput(); err != nil {
		t.Fatalf("this test needs commit %s from git's history; in a shallow clone, run git fetch --unshallow: %v\n%s", lastRelease, err, out)
	}
	if out, err := exec.CommandContext(t.Context(), "tar", "-xf", archive, "-C", folder).CombinedOutput(); err != nil {
		t.Fatalf("unpack the last release: %v\n%s", err, out)
	}
	return folder
}
