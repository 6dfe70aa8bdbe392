package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/internal/testdb"
)

const specDir = "tla"

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	jar  = sync.OnceValues(func() (string, error) { return tlc.Jar(context.Background()) })
	runs sync.Map // config name -> its one run, which the tests share
)

func configs(t *testing.T) []tlc.Config {
	t.Helper()
	all, err := tlc.Configs(specDir)
	if err != nil || len(all) == 0 {
		t.Fatalf("found %d configs: %v", len(all), err)
	}
	return all
}

func check(t *testing.T, name string) (tlc.Config, tlc.Result) {
	t.Helper()
	path, err := jar()
	if err != nil {
		t.Fatal(err)
	}
	c, err := tlc.Load(specDir, name)
	if err != nil {
		t.Fatal(err)
	}
	once, _ := runs.LoadOrStore(name, sync.OnceValues(func() (tlc.Result, error) {
		ctx := t.Context()
		// The test's own time-out would leave Java running.
		if deadline, ok := t.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-5*time.Second))
			defer cancel()
		}
		return tlc.Run(ctx, path, c, slices.Contains(modelled, name))
	}))
	r, err := once.(func() (tlc.Result, error))()
	if err != nil {
		t.Fatal(err)
	}
	return c, r
}

// TestConfigs holds each config to its verdict. The big ones run instead of the
// others when BRAID_SOAK is set.
func TestConfigs(t *testing.T) {
	t.Parallel()
	for _, c := range configs(t) {
		if c.Soak != (os.Getenv("BRAID_SOAK") != "") {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			_, r := check(t, c.Name)
			if err := c.Judge(r); err != nil {
				t.Fatalf("%v\n%s", err, r.Trace)
			}
			if c.Violates == "" && slices.Contains(c.Checks, "SafePrune") && !slices.Contains(r.Taken, "Prune") {
				t.Errorf("SafePrune cannot fail in a config that takes only %v", r.Taken)
			}
			t.Logf("%d states", r.States)
		})
	}
}

func TestEveryGuaranteeHasABrokenConfig(t *testing.T) {
	all := configs(t)
	for _, c := range all {
		for _, name := range c.Checks {
			checked := func(o tlc.Config) bool {
				return o.Spec == c.Spec && o.Violates == "" && !o.Soak && slices.Contains(o.Checks, name)
			}
			broken := func(o tlc.Config) bool { return o.Spec == c.Spec && o.Violates == name }
			if !slices.ContainsFunc(all, checked) {
				t.Errorf("%s: no passing config of every run checks %s", c.Name, name)
			}
			if name != "TypeOK" && !slices.ContainsFunc(all, broken) {
				t.Errorf("%s: no config violates %s", c.Name, name)
			}
		}
	}
}

// While two widths have jobs waiting, the broken barrier is the right one. So its
// counterexample is also a behaviour of the passing config, up to the last claim.
func TestThreeWidthsAreLiveAtOnce(t *testing.T) {
	t.Parallel()
	broken, r := check(t, "KeyOrder.BarrierOfLastWidth")
	passing, _ := check(t, "KeyOrder.ThreeWidths")
	if got, want := bounds(t, broken), bounds(t, passing); got != want || passing.Soak {
		t.Fatalf("%s has %s, which every run must check; %s has %s", broken.Name, got, passing.Name, want)
	}
	most := 0
	for _, step := range r.Trace.Steps {
		widths := map[int]bool{}
		for _, entry := range step.State.Items("placed") {
			widths[entry.(tlc.Record).Int("width")] = true
		}
		most = max(most, len(widths))
	}
	if most < 3 {
		t.Errorf("at most %d widths have jobs waiting in:\n%s", most, r.Trace)
	}
}

// bounds returns a config's constants, and the behaviours that it checks.
func bounds(t *testing.T, c tlc.Config) string {
	t.Helper()
	constants, err := c.Constants()
	if err != nil {
		t.Fatal(err)
	}
	text := readAll(t, filepath.Join(specDir, c.Name+".cfg"))[c.Name+".cfg"]
	return tlc.Format(constants) + " " + regexp.MustCompile(`(?m)^(SPECIFICATION|NEXT) \w+`).FindString(text)
}

func TestCommandPrintsTheCounterexample(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), &out, specDir, []string{"spec/tla/ShardedPrune.MatchWithoutShard.cfg"}, false); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"2. Enqueue\n", ". Prune\n", "ready = {}", "violates SafePrune"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	if err := run(t.Context(), &out, specDir, []string{"Nope"}, false); err == nil || !strings.Contains(err.Error(), "lists the configs") {
		t.Errorf("an unknown config gave %v", err)
	}
}
