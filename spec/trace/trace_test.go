package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braid/braid/internal/testdb"
)

const (
	specDir = ".."
	// A race goes on until the floors are met, within these bounds, which keep TLC's states small. Then another begins.
	fewestBeats, mostBeats = 4, 10
	mostRaces              = 20
)

func TestMain(m *testing.M) { testdb.Main(m) }

// soak is how long each spec's races go on, from fresh seeds. BRAID_SOAK=1 stands for a minute.
func soak() time.Duration {
	setting := os.Getenv("BRAID_SOAK")
	if d, err := time.ParseDuration(setting); err == nil || setting == "" {
		return d
	}
	return time.Minute
}

func (s scenario) unmet(counts ...map[string]int) []string {
	return slices.DeleteFunc(slices.Clone(s.floors), func(floor string) bool {
		return slices.ContainsFunc(counts, func(reached map[string]int) bool { return reached[floor] > 0 })
	})
}

func (r *race) open(traps ...trap) {
	a, b := r.clients[0], r.clients[1]
	for _, trap := range traps {
		a.do(func(*client) { b.do(func(*client) { trap.calls(a, b) }) })
	}
	r.must(nil)
}

// validate checks a history. If that fails, it is saved in dir.
func validate(t *testing.T, spec string, events []event, dir string, seed uint64) error {
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok { // the test's own time-out would leave Java running
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-5*time.Second))
		defer cancel()
	}
	h := newHistory(spec, sortedLog(events))
	states, rejection := h.check(ctx, specDir)
	if t.Logf("%d events, %d states", len(events), states); rejection == nil {
		return nil
	}
	path, err := filepath.Abs(filepath.Join(dir, fmt.Sprintf("%s-%d.tla", spec, seed)))
	if err := cmp.Or(err, os.MkdirAll(dir, 0o750), os.WriteFile(path, []byte(h), 0o600)); err != nil {
		t.Errorf("save the history: %v", err)
	}
	return fmt.Errorf("%w\n\nCheck it again with:\n\n    go run ./spec/trace %s", rejection, path)
}

func TestSpecsAllowRealHistories(t *testing.T) {
	dir := cmp.Or(os.Getenv("BRAID_TRACE_DIR"), filepath.Join(os.TempDir(), "braid-traces"))
	for _, s := range scenarios {
		t.Run(s.spec, func(t *testing.T) {
			reached, until := map[string]int{}, time.Now().Add(soak())
			for n := 1; !t.Failed() && (len(s.unmet(reached)) > 0 && n <= mostRaces || time.Now().Before(until)); n++ {
				seed := uint64(n)
				if soak() > 0 {
					seed = rand.Uint64()
				}
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					events := newRace(t, s, seed).run(reached)
					if err := validate(t, s.spec, events, dir, seed); err != nil {
						t.Error(err)
					}
				})
			}
			for _, floor := range s.floors {
				t.Logf("%5d %s", reached[floor], floor)
			}
			if unmet := s.unmet(reached); len(unmet) > 0 && !t.Failed() {
				t.Errorf("no race reached: %s", strings.Join(unmet, "; "))
			}
		})
	}
}

// run adds what the race reached to what earlier ones did.
func (r *race) run(reached map[string]int) []event {
	r.open(r.traps...)
	began, now := r.now(), map[string]int{}
	for beat := 1; beat <= mostBeats; beat++ {
		r.beat()
		clear(now)
		count(now, r.recorded(), began)
		if beat >= fewestBeats && len(r.unmet(reached, now)) == 0 {
			break
		}
	}
	for what, n := range now {
		reached[what] += n
	}
	if r.drains {
		r.drain()
	}
	return r.recorded()
}

func TestSpecsRejectPlantedFaults(t *testing.T) {
	for _, s := range scenarios {
		for _, trap := range s.traps {
			t.Run(trap.fault.Name, func(t *testing.T) {
				r := newRace(t, s, 1, trap.fault)
				r.open(trap)
				rejection := fmt.Sprint(validate(t, s.spec, r.recorded(), t.TempDir(), 1))
				if t.Log(rejection); !regexp.MustCompile(trap.rejection).MatchString(rejection) {
					t.Fatalf("want a rejection with %q", trap.rejection)
				}
				if trap.fault.Name != "stamp-takes-lock" { // once is enough for the command
					return
				}
				_, saved, _ := strings.Cut(rejection, "go run ./spec/trace ")
				if err := run(t.Context(), io.Discard, specDir, []string{saved}); err == nil || !strings.HasPrefix(rejection, err.Error()) {
					t.Errorf("the command says: %v", err)
				}
			})
		}
	}
}
