package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// In every system, workers are processes of their own. One writes a progress line when it
// has started and then at each reportInterval. When its input ends it stops gracefully,
// which commits its outcomes, and writes a last line.

const (
	workerCommand  = "worker"
	reportInterval = 10 * time.Millisecond
)

type workerSpec struct {
	System      string
	Concurrency int
	BindsPeers  bool // otherwise a peer has the concurrency that suits it
	Ending      ending
	HandlerTime time.Duration // for Braid alone
	OrderedKeys int64         // check that each of this many keys runs in order
	Timed       bool          // report when each job ran
	ProfileDir  string        // where to write a CPU profile
}

// An ending is how a handler ends its job.
type ending int

const (
	returns       ending = iota
	failsOnce            // and is retried with no delay
	completesInTx        // in a business transaction
)

var errFirstAttempt = errors.New("the first attempt always fails")

// logger keeps planned failures off the terminal.
func (s workerSpec) logger() *slog.Logger {
	if s.Ending == failsOnce {
		return loggerFrom(slog.LevelError)
	}
	return warnings
}

type progress struct {
	At         int64 // Unix nanoseconds
	Handled    int64
	Checksum   uint64
	OutOfOrder int64           `json:",omitempty"`
	RanAt      map[int64]int64 `json:",omitempty"` // by job, in the last line only
}

func goWorker(ctx context.Context, url string, spec workerSpec) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	argument, err := json.Marshal(spec)
	return child(ctx, url, self, workerCommand, string(argument)), err
}

func runWorker(argument string) error {
	var spec workerSpec
	if err := json.Unmarshal([]byte(argument), &spec); err != nil {
		return err
	}
	stopProfile, err := startProfile(spec.ProfileDir, spec.System+"-worker")
	if err != nil {
		return err
	}
	defer stopProfile()

	stop, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	work := workBraid
	if spec.System == "river" {
		work = workRiver
	}
	tally := newTally(spec, os.Stdout)
	return withPool(context.Background(), os.Getenv("DATABASE_URL"), func(pool *pgxpool.Pool) error {
		if err := work(stop, pool, spec, tally); err != nil {
			return err
		}
		tally.report(true)
		return nil
	})
}

// tally is all that a handler does.
type tally struct {
	handled    atomic.Int64
	checksum   atomic.Uint64
	outOfOrder atomic.Int64
	lastOfKey  []atomic.Int64
	timed      bool

	mu     sync.Mutex
	ranAt  map[int64]int64
	output *json.Encoder // nil after the last line
}

func newTally(spec workerSpec, output io.Writer) *tally {
	return &tally{
		lastOfKey: make([]atomic.Int64, spec.OrderedKeys),
		timed:     spec.Timed,
		ranAt:     map[int64]int64{},
		output:    json.NewEncoder(output),
	}
}

func (t *tally) add(n int64) {
	if t.timed {
		now := time.Now().UnixNano()
		t.mu.Lock()
		t.ranAt[n] = now
		t.mu.Unlock()
	}
	if keys := int64(len(t.lastOfKey)); keys > 0 && t.lastOfKey[n%keys].Swap(n) > n {
		t.outOfOrder.Add(1)
	}
	t.checksum.Add(mix(n))
	t.handled.Add(1)
}

// started starts the benchmark's clock, and reports until the process exits.
func (t *tally) started() {
	t.report(false)
	go func() {
		for range time.Tick(reportInterval) {
			t.report(false)
		}
	}()
}

func (t *tally) report(last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	output := t.output
	if output == nil {
		return
	}
	line := progress{At: time.Now().UnixNano(), Handled: t.handled.Load(), Checksum: t.checksum.Load(), OutOfOrder: t.outOfOrder.Load()}
	if last {
		line.RanAt, t.output = t.ranAt, nil
	}
	_ = output.Encode(line) // a broken pipe ends the process
}
