package drill

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/janitor"
)

var quitWorkers = janitor.Register("quit the drill's workers", func(string) error { return janitor.QuitAdopted() })

// crew is the worker processes. Its janitor ends them if the drill itself is killed.
type crew struct {
	orders  []byte
	janitor *janitor.Janitor
	members [workers]*member
	// lost reports a worker that ended by itself.
	lost   chan error
	frozen atomic.Int32
	notes  tally
}

type member struct {
	process *os.Process
	doomed  atomic.Bool
	gone    chan struct{}
}

// tally counts the bytes that are written to it, by value.
type tally [256]atomic.Int64

func (t *tally) Write(p []byte) (int, error) {
	for _, b := range p {
		t[b].Add(1)
	}
	return len(p), nil
}

func startCrew(o orders) (c *crew, err error) {
	c = &crew{lost: make(chan error, workers)}
	if c.orders, err = json.Marshal(o); err != nil {
		return nil, err
	}
	if c.janitor, err = quitWorkers.Start("all"); err != nil {
		return nil, err
	}
	for i := range workers {
		if err := c.replace(i); err != nil {
			c.dismiss()
			return nil, err
		}
	}
	return c, nil
}

// replace kills worker i, if there is one, and starts another.
func (c *crew) replace(i int) error {
	c.members[i].kill()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var complaint bytes.Buffer
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), workerVariable+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.orders), &c.notes, &complaint
	c.janitor.Adopt(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start a worker: %w", err)
	}
	m := &member{process: cmd.Process, gone: make(chan struct{})}
	c.members[i] = m
	go func() {
		err := cmd.Wait()
		close(m.gone)
		if !m.doomed.Load() {
			c.lost <- fmt.Errorf("worker %d ended by itself: %w: %s", i+1, err, &complaint)
		}
	}()
	return nil
}

func (c *crew) freeze(i int, length time.Duration) error {
	process := c.members[i].process
	if err := process.Signal(freezeSignal); err != nil {
		return fmt.Errorf("freeze a worker: %w", err)
	}
	c.frozen.Add(1)
	time.AfterFunc(length, func() {
		_ = process.Signal(thawSignal) // it may have been killed meanwhile
		// Its stale attempts get a lease length to try their commits.
		time.AfterFunc(length/2, func() { c.frozen.Add(-1) })
	})
	return nil
}

func (m *member) kill() {
	if m != nil {
		m.doomed.Store(true)
		_ = m.process.Kill() // it may be gone already
		<-m.gone
	}
}

func (c *crew) dismiss() {
	for _, m := range c.members {
		m.kill()
	}
	_ = c.janitor.Close() // it has nobody left to end
}
