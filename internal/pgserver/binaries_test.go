//go:build unix

package pgserver

import (
	"os"
	"path/filepath"
	"testing"
)

func TestADownloadIsUnpackedOnceAndLeavesNoTemporaryFile(t *testing.T) {
	cache, temp := t.TempDir(), t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("TMPDIR", temp)
	for range 2 {
		bin, err := download(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		if version := major(bin); version != 18 {
			t.Errorf("got PostgreSQL %d, and the docs promise 18", version)
		}
		// The library starts by making a temporary file, so it would now fail.
		t.Setenv("TMPDIR", filepath.Join(temp, "missing"))
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
