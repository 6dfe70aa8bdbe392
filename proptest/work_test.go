package proptest_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/proptest"
	"github.com/braid/braid/traces"
)

// Workers mostly wait, so plans run side by side, each in a database of its own.
const workAtOnce = 4

func TestWork(t *testing.T) { searchWork(t, batch("work"), workFloors, countWork) }

func searchWork(t *testing.T, plans proptest.Batch, floors reach, count func(reach, []traces.Op)) {
	soak, err := time.ParseDuration(cmp.Or(os.Getenv("BRAID_SOAK"), "0s"))
	if err != nil {
		t.Fatalf("BRAID_SOAK: %v", err)
	}
	harnesses := make([]*harness.Harness, workAtOnce)
	for i := range harnesses {
		harnesses[i] = open(t)
	}
	reached, passed, ops := reach{}, 0, 0
	seed, checks := given(t, "rapid.seed"), given(t, "rapid.checks")
	plans.Size = cmp.Or(int(checks), plans.Size)
	for end := time.Now().Add(shareOf(soak, plans)); passed == 0 || time.Now().Before(end); {
		if soak > 0 {
			plans.Seed = rand.Uint64() | 1
		}
		plans.Seed = cmp.Or(seed, plans.Seed)
		for _, run := range runSideBySide(t, harnesses, slices.Collect(plans.Plans())) {
			passed, ops = passed+1, ops+run.Calls()
			count(reached, run.History)
		}
	}
	fmt.Printf("%s: %d plans passed, with %d operations recorded\n", t.Name(), passed, ops)
	reached.log(t)
	if soak == 0 && seed == 0 && checks == 0 { // another search may miss something by chance
		reached.require(t, floors)
	}
}

// runSideBySide returns the runs of plans that all pass, or else explains the first to fail.
func runSideBySide(t *testing.T, harnesses []*harness.Harness, plans []*traces.Trace) (passed []*harness.Run) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	todo := make(chan *traces.Trace, len(plans))
	for _, plan := range plans {
		todo <- plan
	}
	close(todo)
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		failure *harness.Run
	)
	for _, h := range harnesses {
		running.Go(func() {
			for plan := range todo {
				run, err := h.Run(ctx, plan)
				mu.Lock()
				switch {
				case ctx.Err() != nil:
				case err != nil:
					t.Error(err)
					cancel()
				case !run.OK():
					failure = run
					cancel()
				default:
					passed = append(passed, run)
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	if failure != nil {
		dir := cmp.Or(os.Getenv("BRAID_TRACE_DIR"), filepath.Join(os.TempDir(), "braid-traces"))
		text, err := harnesses[0].Explain(t.Context(), failure, dir, time.Minute)
		if err != nil {
			t.Errorf("save the trace: %v", err)
		}
		t.Error(text)
	}
	if t.Failed() {
		t.FailNow()
	}
	return passed
}
