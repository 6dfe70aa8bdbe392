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
	search(t, traces.Steps, proptest.StepPlans(), 90)
}

func TestRaces(t *testing.T) {
	if os.Getenv("BRAID_SOAK") != "" {
		search(t, traces.Race, proptest.LongRacePlans, 2)
		return
	}
	search(t, traces.Race, proptest.RacePlans(), 25)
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
	*testing.T
	harness *harness.Harness
	seed    uint64
	reach   reach

	plans, steps, followed, ops int
	// failure is the shortest failing run so far.
	failure *harness.Run
}

// search checks a seeded batch of plans or, in a soak, batches from fresh seeds
// for half of the time given.
func search(t *testing.T, mode traces.Mode, plans *rapid.Generator[*traces.Trace], batch int) {
	soak, err := time.ParseDuration(cmp.Or(os.Getenv("BRAID_SOAK"), "0s"))
	if err != nil {
		t.Fatalf("BRAID_SOAK: %v", err)
	}
	s := &searcher{T: t, harness: open(t), reach: reach{}}
	defer s.report(mode)

	setDefault(t, "rapid.checks", strconv.Itoa(batch))
	setDefault(t, "rapid.nofailfile", "true")
	setDefault(t, "rapid.shrinktime", "2s")
	for end := time.Now().Add(soak / 2); s.plans == 0 || time.Now().Before(end); {
		seed := uint64(1)
		if soak > 0 {
			seed = rand.Uint64() | 1
		}
		s.seed, _ = strconv.ParseUint(setDefault(t, "rapid.seed", fmt.Sprint(seed)), 10, 64)
		rapid.Check(t, func(t *rapid.T) { s.property(t, plans) })
	}
	s.reach.log(t)
	if soak == 0 && !given["rapid.checks"] { // a short search may miss something by chance
		s.reach.require(t, mode)
	}
}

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

func (s *searcher) property(t *rapid.T, plans *rapid.Generator[*traces.Trace]) {
	plan := rapid.Map(plans, func(t *traces.Trace) drawn { return drawn{t} }).Draw(t, "plan").Trace
	plan.Seed = s.seed
	run, err := s.harness.Run(s.Context(), plan)
	if err != nil {
		t.Fatal(err)
	}
	if !run.OK() {
		if s.failure == nil {
			s.save(run, "first") // a race may never repeat
		}
		if s.failure == nil || len(run.Plan) < len(s.failure.Plan) {
			s.failure = run
		}
		// Rapid shrinks only while the message stays the same.
		t.Fatal("a guarantee is violated")
	}
	s.plans, s.steps, s.followed, s.ops = s.plans+1, s.steps+len(run.Plan), s.followed+run.Followed, s.ops+run.Calls()
	s.reach.add(run.Trace)
}

// drawn keeps a plan out of rapid's log; the trace shows it better.
type drawn struct{ *traces.Trace }

func (d drawn) GoString() string { return fmt.Sprintf("%d steps", len(d.Plan)) }

func (s *searcher) report(mode traces.Mode) {
	fmt.Printf("%s: %d plans of %d steps passed, with %d operations recorded", s.Name(), s.plans, s.steps, s.ops)
	if mode == traces.Steps {
		fmt.Printf(" and %d steps compared with the model", s.followed)
	}
	fmt.Println()
	if s.failure == nil {
		return
	}
	shrunk := s.harness.Shrink(s.Context(), s.failure, time.Minute)
	path := s.save(shrunk, "shrunk")
	s.Errorf("shrunk to %d steps:\n\n%s\nRepeat it with:\n\n\tgo run ./cmd/braid replay %s\n", len(shrunk.Plan), shrunk.Story(), path)
}

func (s *searcher) save(run *harness.Run, stage string) string {
	dir := cmp.Or(os.Getenv("BRAID_TRACE_DIR"), filepath.Join(os.TempDir(), "braid-traces"))
	path, err := filepath.Abs(filepath.Join(dir, fmt.Sprintf("%s-%d-%s.jsonl", run.Mode, s.seed, stage)))
	if err = cmp.Or(err, os.MkdirAll(dir, 0o750), run.Save(path)); err != nil {
		s.Errorf("save the trace: %v", err)
	}
	s.Logf("the %s trace is %s", stage, path)
	return path
}
