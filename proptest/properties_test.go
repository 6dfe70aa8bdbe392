package proptest_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/testdb"
	"github.com/braid/braid/proptest"
	"github.com/braid/braid/traces"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestStepByStep(t *testing.T) {
	search(t, proptest.StepPlans(), 90, reachedBySteps)
}

func TestWaits(t *testing.T) {
	search(t, proptest.WaitPlans(), 10, reachedByWaits)
}

func TestRaces(t *testing.T) {
	if os.Getenv("BRAID_SOAK") != "" {
		search(t, proptest.LongRacePlans, 2, reachedByRaces)
		return
	}
	search(t, proptest.RacePlans(), 25, reachedByRaces)
}

func open(t *testing.T) *harness.Harness {
	t.Helper()
	h, err := harness.Open(t.Context(), testdb.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
}

// A searcher runs the plans of one property.
type searcher struct {
	harness *harness.Harness
	// dir is for failing traces, and shrinkFor is how long one may be shrunk.
	dir       string
	shrinkFor time.Duration
	reach     reach

	plans, steps, followed, ops int
}

// search checks a seeded batch of plans or, in a soak, batches from fresh seeds
// for a third of the time given.
func search(t *testing.T, plans *rapid.Generator[*traces.Trace], batch int, mustReach []string) {
	soak, err := time.ParseDuration(cmp.Or(os.Getenv("BRAID_SOAK"), "0s"))
	if err != nil {
		t.Fatalf("BRAID_SOAK: %v", err)
	}
	dir := cmp.Or(os.Getenv("BRAID_TRACE_DIR"), filepath.Join(os.TempDir(), "braid-traces"))
	s := &searcher{harness: open(t), dir: dir, shrinkFor: time.Minute, reach: reach{}}
	defer s.report(t)

	for end := time.Now().Add(soak / 3); s.plans == 0 || time.Now().Before(end); {
		seed := uint64(1)
		if soak > 0 {
			seed = rand.Uint64() | 1
		}
		if failure := s.run(t, draw(t, plans, seed, batch)); failure != "" {
			t.Fatal(failure)
		}
	}
	s.reach.log(t)
	if soak == 0 && !given["rapid.checks"] { // a short search may miss something by chance
		s.reach.require(t, mustReach)
	}
}

// draw lets rapid draw plans but not judge them, since it would call a race that does not repeat flaky.
func draw(t *testing.T, plans *rapid.Generator[*traces.Trace], seed uint64, batch int) (drawn []*traces.Trace) {
	setDefault(t, "rapid.checks", strconv.Itoa(batch))
	seed, _ = strconv.ParseUint(setDefault(t, "rapid.seed", fmt.Sprint(seed)), 10, 64)
	rapid.Check(quiet{t}, func(t *rapid.T) {
		plan := plans.Draw(t, "plan")
		plan.Seed = seed
		drawn = append(drawn, plan)
	})
	return drawn
}

// quiet keeps rapid from saying that the plans have passed.
type quiet struct{ *testing.T }

func (quiet) Logf(string, ...any) {}

// given lists the flags of the command line, before any default is set.
var given map[string]bool

// setDefault sets one of rapid's flags unless the command line has, and returns its value.
func setDefault(t *testing.T, name, value string) string {
	if given == nil {
		given = map[string]bool{}
		flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	}
	if !given[name] {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	return flag.Lookup(name).Value.String()
}

// run explains the first plan that fails, if any does.
func (s *searcher) run(t *testing.T, plans []*traces.Trace) (failure string) {
	for _, plan := range plans {
		run, err := s.harness.Run(t.Context(), plan)
		if err != nil {
			t.Fatal(err)
		}
		if !run.OK() {
			if failure, err = s.harness.Explain(t.Context(), run, s.dir, s.shrinkFor); err != nil {
				t.Errorf("save the trace: %v", err)
			}
			return failure
		}
		s.plans, s.steps, s.followed, s.ops = s.plans+1, s.steps+len(run.Plan), s.followed+run.Followed, s.ops+run.Calls()
		s.reach.add(run)
	}
	return ""
}

func (s *searcher) report(t *testing.T) {
	fmt.Printf("%s: %d plans of %d steps passed, with %d operations recorded and %d steps compared with the model\n",
		t.Name(), s.plans, s.steps, s.ops, s.followed)
}
