// Package janitor cleans up after a process, however that process ends.
//
// A janitor is a second copy of the running program. It waits for its standard
// input to close, which the kernel does even after SIGKILL, and then does its
// chore. A clean shutdown closes the same pipe, so there is one path to trust.
package janitor

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

const choreVariable = "BRAID_JANITOR"

// openPipes keeps each janitor's pipe from the garbage collector, which would
// close it and so start the chore while the process still runs.
var openPipes sync.Map

// A Chore is a piece of cleaning that a janitor can do.
type Chore struct{ name string }

// Register declares a chore. Call it while the package is initialised: in a
// janitor started for this chore, it does the chore and exits.
func Register(name string, do func(arg string) error) Chore {
	return RegisterReader(name, func(input io.Reader) error {
		arg, err := io.ReadAll(input)
		if err != nil || len(arg) == 0 {
			return err
		}
		return do(string(arg))
	})
}

// RegisterReader is Register for a chore that changes while the process runs. It reads
// its argument and what [Janitor.Tell] adds, and cleans once that input ends.
func RegisterReader(name string, do func(input io.Reader) error) Chore {
	if os.Getenv(choreVariable) != name {
		return Chore{name}
	}
	ignoreSignals()
	if err := do(os.Stdin); err != nil {
		fmt.Fprint(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
	return Chore{}
}

// A Janitor is a process that waits to do one chore.
type Janitor struct {
	pid   int
	pipe  io.Writer
	close func() error
}

// Start starts a janitor. The argument travels by pipe, so it may hold a password.
func (c Chore) Start(arg string) (*Janitor, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("start janitor: %w", err)
	}
	var complaint bytes.Buffer
	cmd := exec.Command(self)
	// A program built with the race detector otherwise sleeps a second as it exits.
	cmd.Env = append(os.Environ(), choreVariable+"="+c.name, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = &complaint
	joinGroup(cmd, 0)
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = io.WriteString(pipe, arg)
	}
	if err != nil {
		return nil, fmt.Errorf("start janitor: %w", err)
	}
	openPipes.Store(pipe, nil)
	return &Janitor{pid: cmd.Process.Pid, pipe: pipe, close: sync.OnceValue(func() error {
		openPipes.Delete(pipe)
		_ = pipe.Close()
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("%s: %w: %s", c.name, err, &complaint)
		}
		return nil
	})}, nil
}

// Adopt makes cmd, which is not yet started, one of the processes that
// QuitAdopted ends. Ctrl-C on the terminal no longer reaches it.
func (j *Janitor) Adopt(cmd *exec.Cmd) { joinGroup(cmd, j.pid) }

// Tell adds a line to the chore's input.
func (j *Janitor) Tell(words ...any) error {
	_, err := fmt.Fprintln(j.pipe, words...)
	return err
}

// Close has the chore done now, and waits for it.
func (j *Janitor) Close() error { return j.close() }
