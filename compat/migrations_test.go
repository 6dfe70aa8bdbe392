package compat_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

const schemaFolder = "../impl/internal/schema"

func TestMigrations(t *testing.T) {
	t.Parallel()
	holdSurface(t, "migrations.txt", migrationSurface(t, schemaFolder))
}

func TestAnEditToAReleasedMigrationIsCaught(t *testing.T) {
	t.Parallel()
	for path, gone := range map[string][]string{
		"v1/01_ring_tables.sql": {"v1 "},
		"v1/50_added.sql":       {"v1 "},
		"v99/01_added.sql":      nil,
	} {
		t.Run(path, func(t *testing.T) {
			folder := t.TempDir()
			must(0, os.CopyFS(folder, os.DirFS(schemaFolder)))(t)
			path := filepath.Join(folder, path)
			must(0, os.MkdirAll(filepath.Dir(path), 0o755))(t)
			must(0, os.WriteFile(path, []byte("SELECT 1;\n"), 0o644))(t)
			wantGone(t, migrationSurface(t, schemaFolder), migrationSurface(t, folder), gone...)
		})
	}
}

// migrationSurface has one line for a whole version, so that a file added to it is an edit too.
func migrationSurface(t *testing.T, folder string) (lines []string) {
	t.Helper()
	files := os.DirFS(folder)
	for _, version := range must(fs.Glob(files, "v[0-9]*"))(t) {
		sum := sha256.New()
		for _, path := range must(fs.Glob(files, version+"/*.sql"))(t) {
			sum.Write(must(fs.ReadFile(files, path))(t))
		}
		lines = append(lines, fmt.Sprintf("%s sha256:%x", version, sum.Sum(nil)))
	}
	return lines
}
