//go:build unix

package testdb

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/internal/pgserver"
	"github.com/braid/braid/internal/scratchdb"
)

const holderVariable = "BRAID_TEST_HOLD_DATABASE"

func TestMain(m *testing.M) {
	if os.Getenv(holderVariable) == "" {
		Main(m)
	}
	url, _, err := Open(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// The database must last although its remove is garbage. The pause gives a wrongly woken janitor time to act.
	runtime.GC()
	time.Sleep(200 * time.Millisecond)
	fmt.Println(url)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestEachTestGetsAnEmptyDurableDatabase(t *testing.T) {
	for range 2 {
		pool := Pool(t)
		if _, err := pool.Exec(t.Context(), "CREATE TABLE only_once ()"); err != nil {
			t.Fatal(err)
		}
		var fsync string
		if err := pool.QueryRow(t.Context(), "SHOW fsync").Scan(&fsync); err != nil || fsync != "on" {
			t.Fatalf("fsync is %q, %v", fsync, err)
		}
	}
}

func TestAPreparedTransactionDoesNotKeepTheDatabase(t *testing.T) {
	var url string
	t.Run("prepare", func(t *testing.T) {
		pool := Pool(t)
		url = pool.Config().ConnString()
		if _, err := pool.Exec(t.Context(), "BEGIN; CREATE TABLE t (); PREPARE TRANSACTION '"+rand.Text()+"'"); err != nil {
			t.Fatal(err)
		}
	})
	if answers(url) {
		t.Error("the database outlived its test")
	}
}

func TestNothingOutlivesTheProcess(t *testing.T) {
	bin := cmp.Or(os.Getenv(pgserver.BinVariable), pgserver.Installed(), "download")
	for name, borrowed := range map[string]string{"local": "", "borrowed": URL(t)} {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			t.Run(name+"/"+signal.String(), func(t *testing.T) {
				scratch := openFolder(t)
				holder := exec.Command(os.Args[0])
				holder.Env = append(os.Environ(), holderVariable+"=1", "TMPDIR="+scratch, scratchdb.URLVariable+"="+borrowed, pgserver.BinVariable+"="+bin)
				holder.Stderr = os.Stderr
				holder.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
				stdin, _ := holder.StdinPipe()
				stdout, _ := holder.StdoutPipe()
				if err := holder.Start(); err != nil {
					t.Fatal(err)
				}
				url, err := bufio.NewReader(stdout).ReadString('\n')
				if url = strings.TrimSpace(url); err != nil || !answers(url) {
					t.Fatalf("the process has no database: %v", err)
				}

				// A terminal signals the whole group.
				if err := syscall.Kill(-holder.Process.Pid, signal); err != nil {
					t.Fatal(err)
				}
				_ = stdin.Close() // a background job ignores SIGINT
				_ = holder.Wait()
				for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
					left, _ := filepath.Glob(filepath.Join(scratch, "*"))
					if len(left) == 0 && !answers(url) {
						break
					}
					if time.Now().After(deadline) {
						t.Fatalf("left behind: files %q, database %v", left, answers(url))
					}
				}
			})
		}
	}
}

func TestAMissingServerSaysHowToGetOne(t *testing.T) {
	t.Setenv(scratchdb.URLVariable, "")
	t.Setenv(pgserver.BinVariable, t.TempDir())
	_, _, err := Open(t.Context())
	if err == nil || !strings.Contains(err.Error(), pgserver.BinVariable) || !strings.Contains(err.Error(), "install PostgreSQL") {
		t.Fatalf("got %v", err)
	}
}

func answers(url string) bool {
	conn, err := pgx.Connect(context.Background(), url)
	return err == nil && conn.Close(context.Background()) == nil
}

// openFolder is t.TempDir for a server that runs under another account.
func openFolder(t *testing.T) string {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Dir(dir)} {
		if err := os.Chmod(path, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
