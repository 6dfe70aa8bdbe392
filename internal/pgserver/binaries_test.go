//go:build unix

package pgserver

import (
	"os"
	"testing"
)

func TestADownloadGivesAServerAndLeavesNoTemporaryFile(t *testing.T) {
	scratch, temp := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	bin, err := download(scratch)
	if err != nil {
		t.Fatal(err)
	}
	if version := major(bin); version != 18 {
		t.Errorf("got PostgreSQL %d, and the docs promise 18", version)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
