// These tests keep the code in the Markdown pages true.
//
//   - A go block that starts with "package main" must be as gofmt leaves it, and is built and run on
//     an empty database. One that handles signals is interrupted once it has printed a line. It
//     must exit with 0.
//   - Any other go block is an excerpt of a Go file in this repository, apart from white space.
//     A line "// ..." skips ahead.
//   - A page's sql blocks run in order on a migrated database. So does <!-- sql: ... -->, which
//     readers do not see.
//   - Relative links lead to a file, and to a heading if they name one.
package docs_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"go/format"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

const (
	root     = ".."
	patience = 5 * time.Minute
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPages(t *testing.T) {
	top, err := filepath.Glob(root + "/*.md")
	must(t, err)
	manual, err := filepath.Glob("*.md")
	must(t, err)
	for _, path := range slices.Concat(top, manual) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			markdown, err := os.ReadFile(path)
			must(t, err)
			must(t, checkPage(t, path, parsePage(string(markdown))))
		})
	}
}

func TestTheFirstProgramIsUnder30Lines(t *testing.T) {
	readme, err := os.ReadFile(root + "/README.md")
	must(t, err)
	if lines := strings.Count(parsePage(string(readme)).code("go")[0].text, "\n"); lines >= 30 {
		t.Errorf("it has %d", lines)
	}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	for want, markdown := range map[string]string{
		"in no Go file":    "```go\nclient.Enqueue" + "Twice(ctx)\n```",
		"line 2: this":     "\n```go\npatience = 5 * time.Minute\n// ...\nroot = \"..\"\n```", // out of order
		"undefined":        "```go\npackage main\nfunc main() { nothing() }\n```",
		"exit status 2":    "```go\npackage main\nfunc main() { panic(1) }\n```",
		"gofmt":            "```go\npackage main\nfunc main( ) {}\n```",
		"SQLSTATE 42883":   "```sql\nSELECT braid.enqueue('only a queue');\n```",
		"leads to nothing": "[a](missing.md)",
		"names no heading": "[a](jobs.md#missing)",
	} {
		if err := checkPage(t, "jobs.md", parsePage(markdown)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func checkPage(t *testing.T, path string, p page) error {
	errs := []error{runSQL(t, p.code("sql"))}
	for _, b := range p.code("go") {
		check := findExcerpt
		if strings.HasPrefix(strings.TrimSpace(b.text), "package main") {
			check = runProgram
		}
		if err := check(t, b.text); err != nil {
			errs = append(errs, fmt.Errorf("line %d: %w", b.line, err))
		}
	}
	for _, target := range p.relativeLinks() {
		errs = append(errs, followLink(path, target))
	}
	return errors.Join(errs...)
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

var goSources = sync.OnceValues(func() (sources []string, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return fs.SkipDir // Go compiles nothing there
		case strings.HasSuffix(path, ".go"):
			source, err := os.ReadFile(path)
			sources = append(sources, squeeze(string(source)))
			return err
		}
		return nil
	})
	return sources, err
})

var ellipsis = regexp.MustCompile(`(?m)^\s*// \.\.\.$`)

func findExcerpt(t *testing.T, excerpt string) error {
	sources, err := goSources()
	must(t, err)
	for _, rest := range sources {
		found := true
		for _, part := range ellipsis.Split(excerpt, -1) {
			if _, rest, found = strings.Cut(rest, squeeze(part)); !found {
				break
			}
		}
		if found {
			return nil
		}
	}
	return errors.New("this excerpt is in no Go file; quote an Example, or make it a whole program")
}

func runProgram(t *testing.T, source string) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	folder := t.TempDir()
	file, binary := filepath.Join(folder, "main.go"), filepath.Join(folder, "program")
	must(t, os.WriteFile(file, []byte(source), 0o600))
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, file).CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, output)
	}

	var stderr bytes.Buffer
	program := exec.CommandContext(ctx, binary)
	program.Env, program.Stderr = append(os.Environ(), "DATABASE_URL="+testdb.URL(t)), &stderr
	stdout, err := program.StdoutPipe()
	must(t, err)
	must(t, program.Start())
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err == nil && strings.Contains(source, "signal.Notify") {
		must(t, program.Process.Signal(os.Interrupt))
	}
	_, err = io.Copy(io.Discard, stdout)
	if err = errors.Join(err, program.Wait()); err != nil {
		return fmt.Errorf("run: %w\n%s", err, &stderr)
	}
	if formatted, err := format.Source([]byte(source)); err != nil || string(formatted) != source {
		return errors.New("gofmt would change this program")
	}
	return nil
}

var createsRole = regexp.MustCompile(`(?i)CREATE (?:ROLE|USER) (\w+)`)

func runSQL(t *testing.T, blocks []block) (err error) {
	if len(blocks) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	pool := testdb.Pool(t)
	client, err := impl.New(pool)
	must(t, err)
	must(t, client.Migrate(ctx))
	conn, err := pgx.Connect(ctx, pool.Config().ConnString())
	must(t, err)

	var roles []string // they belong to the server, so they would outlive the database
	defer func() {
		err = errors.Join(err, conn.Close(ctx))
		for _, role := range roles {
			_, dropErr := pool.Exec(ctx, "DROP OWNED BY "+role+"; DROP ROLE "+role)
			err = errors.Join(err, dropErr)
		}
	}()
	for _, b := range blocks {
		if _, err := conn.Exec(ctx, b.text); err != nil {
			return fmt.Errorf("line %d: %w", b.line, err)
		}
		for _, match := range createsRole.FindAllStringSubmatch(b.text, -1) {
			roles = append(roles, match[1])
		}
	}
	return nil
}

func followLink(from, target string) error {
	path, anchor, _ := strings.Cut(target, "#")
	if path == "" {
		path = filepath.Base(from)
	}
	path = filepath.Join(filepath.Dir(from), path)
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("the link %s leads to nothing", target)
	}
	if anchor == "" || filepath.Ext(path) != ".md" {
		return nil
	}
	markdown, err := os.ReadFile(path)
	if err == nil && !slices.Contains(parsePage(string(markdown)).anchors(), anchor) {
		return fmt.Errorf("the link %s names no heading", target)
	}
	return err
}
