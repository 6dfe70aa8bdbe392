//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/braid/braid/impl"
)

// held is a script that announces itself and then waits to be let go.
const held = `echo > "started-$BRAID_JOB_ID"; until [ -e go ]; do sleep 0.02; done; cat`

// stubborn ignores SIGTERM, and leaves the waiting to a process that it starts.
const stubborn = `trap "" TERM; sh -c 'echo $$ > pid; mv pid started; exec sleep 600' & wait`

func (c *cli) awaitFile(name string) {
	c.t.Helper()
	await(c.t, name, func() bool { return c.exists(name) })
}

// awaitGone waits for the end of the process whose id is in a file.
func (c *cli) awaitGone(pidFile string) {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, pidFile))
	must(c.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(c.t, err)
	await(c.t, "the command's end", func() bool {
		stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat")) // where nobody reaps orphans, it stays a zombie
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestTheCommandGetsItsJobAndNoShell(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	c.ok("shards", "a queue", "64")
	id := c.enqueue("a queue", "$(kind)", "--key", "`key`; *")
	shard := c.job(id).Shard
	r := c.run("work", "a queue", "--until-empty", "--", "sh", "-c",
		`echo "$BRAID_JOB_ID|$BRAID_QUEUE|$BRAID_KIND|$BRAID_KEY|$BRAID_SHARD|$BRAID_ATTEMPT|$0"; echo aside >&2`, "$HOME *")
	equal(t, r, result{fmt.Sprintf("%s|a queue|$(kind)|`key`; *|%d|1|$HOME *\n", id, shard), "aside\n", 0})
	equal(t, c.job(id).State, impl.StateCompleted)
}

func TestAFailureKeepsTheStatusAndTheLastWords(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	id := c.enqueue("q", "k", "--max-attempts", "1")
	r := c.run("work", "q", "--until-empty", "--", "sh", "-c", `seq 20000 >&2; printf 'no\0 luck' >&2; exit 3`)
	r.expect(t, 0, "1 2 3", "failed=1")
	job := c.job(id)
	equal(t, job.State, impl.StateDead)
	contains(t, job.Errors[0].Error, "exit status 3:", "20000 no\uFFFD luck")
}

func TestACommandMayIgnoreItsInputOrLeaveSomethingRunning(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	c.ok("enqueue", "q", "k", "--file", c.write("f", `"`+strings.Repeat("x", 900_000)+`"`))
	c.ok("work", "q", "--until-empty", "--", "true")
	c.enqueue("q", "k")
	c.ok("work", "q", "--until-empty", "--", "sh", "-c", `(while [ -e f ]; do sleep 0.1; done) >/dev/null &`)
	equal(t, c.query(`SELECT state FROM braid.jobs`), "completed completed")
}

func TestACommandThatCannotStartCostsNoAttempt(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	id := c.enqueue("q", "k", "--max-attempts", "1")
	c.run("work", "q", "--", "./missing").expect(t, exitUsage, "cannot run the command")
	equal(t, c.job(id).State, impl.StateReady)
	c.run("work", "q", "--", "./"+c.write("script", "#!/no/such/interpreter\n")).expect(t, exitFailed, "cannot run the command")
	equal(t, c.ok("work", "q", "--until-empty", "--", "printenv", "BRAID_ATTEMPT"), "1\n")
}

func TestAClosedOutputStopsTheWorkerAndCostsNoAttempt(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	c.ok("enqueue", "q", "k", "--max-attempts", "1", "--file", c.write("f", "1\n2\n3\n"))
	p := c.command("work", "q", "--", "cat")
	reader, writer, err := os.Pipe()
	must(t, err)
	defer writer.Close()
	must(t, reader.Close())
	p.Stdout = writer
	p.start().wait().expect(t, exitFailed, "standard output is closed")
	equal(t, c.query(`SELECT sum(attempt) FROM braid.jobs`), "0")
}

func TestConcurrencyAndAGracefulStop(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		c := newCLI(t)
		first, second := c.enqueue("q", "k", "1"), c.enqueue("q", "k", "1")
		c.enqueue("q", "k", "3")
		p := c.command("work", "q", "--concurrency", "2", "--", "sh", "-c", held)
		p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		p.start()
		c.awaitFile("started-" + first)
		c.awaitFile("started-" + second)
		must(t, syscall.Kill(-p.Process.Pid, signal)) // to the whole group, as a terminal sends it
		await(t, "the notice", func() bool { return strings.Contains(p.stderr.String(), "a second signal") })
		c.write("go", "")
		r := p.wait()
		r.expect(t, 0)
		equal(t, r.stdout, "1\n1\n")
		equal(t, c.query(`SELECT state FROM braid.jobs ORDER BY id`), "completed completed ready")
	}
}

func TestASecondSignalKillsTheCommandAndGivesItsJobBack(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	c.enqueue("q", "k")
	p := c.start("work", "q", "--stop-timeout", "1h", "--lease", "2s", "--", "sh", "-c", stubborn)
	c.awaitFile("started")
	p.signal(syscall.SIGINT)
	await(t, "the notice", func() bool { return strings.Contains(p.stderr.String(), "a second signal") })
	p.signal(syscall.SIGINT)
	p.wait().expect(t, exitFailed, "stopped by a second signal")
	c.awaitGone("started")
	equal(t, c.ok("work", "q", "--until-empty", "--", "printenv", "BRAID_ATTEMPT"), "1\n")
}

func TestATimeoutEndsTheCommandAndAllThatItStarted(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	id := c.enqueue("q", "k", "--timeout", "3s", "--max-attempts", "1")
	c.ok("work", "q", "--until-empty", "--", "sh", "-c", stubborn)
	c.awaitGone("started")
	contains(t, c.job(id).Errors[0].Error, "deadline exceeded")
}

func TestAKilledWorkersJobRunsAgain(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	id := c.enqueue("q", "k")
	p := c.start("work", "q", "--lease", "1s", "--", "sh", "-c", held)
	c.awaitFile("started-" + id)
	p.signal(syscall.SIGKILL)
	p.wait()
	c.write("go", "")
	if attempt := c.ok("work", "q", "--until-empty", "--", "printenv", "BRAID_ATTEMPT"); attempt == "" || attempt == "1\n" {
		t.Errorf("the rescued job ran as attempt %q", attempt)
	}
}

func TestWorkTakesTheQueuesOfAPrefix(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	c.enqueue("tenant-7", "k", "7")
	c.enqueue("other", "k", "8")
	equal(t, c.ok("work", "tenant-", "--until-empty", "--", "cat"), "")
	equal(t, c.ok("work", "tenant-", "--prefix", "--until-empty", "--", "cat"), "7\n")
}
