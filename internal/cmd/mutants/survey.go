package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/braid/braid/internal/check/lab"
	"github.com/braid/braid/internal/check/mutate"
)

// A survey says, by each check's name, what it did on an engine with no fault. A fault is then tried only
// on the checks that reach it. A check that it misses, as a race may, can only lower the rate.
type survey map[string]visit

type visit struct {
	Reaches []string // the faults' IDs
	// Unknown says that it failed before any probe, as one does that installs Braid with few rights.
	Unknown bool
	Took    time.Duration
}

func takeSurvey(ctx context.Context, shop *shop, faults []mutate.Fault, checks []lab.Check) (survey, error) {
	s := survey{}
	if text, err := os.ReadFile(*reachIn); !errors.Is(err, fs.ErrNotExist) {
		if err := cmp.Or(err, json.Unmarshal(text, &s)); err != nil {
			return nil, err
		}
	}
	checks = slices.DeleteFunc(slices.Clone(checks), func(c lab.Check) bool { return s[c.Name].Took > 0 })
	fmt.Printf("Finding out which faults each of %d checks reaches.\n", len(checks))
	var mu sync.Mutex
	var probed sync.Map
	err := shop.each(ctx, len(checks), func(b *lab.Bench, i int) error {
		if _, done := probed.LoadOrStore(b, true); !done {
			if err := b.LoadProbes(faults); err != nil {
				return err
			}
		}
		began := time.Now()
		// Probes change plans and costs, so a check may fail here.
		failure, err := b.Run(ctx, checkLimit, checks[i])
		reached, reachErr := b.Reached(faults)
		if err := cmp.Or(err, reachErr); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		s[checks[i].Name] = visit{Reaches: reached, Took: time.Since(began)}
		if failure != nil && reached == nil {
			s[checks[i].Name] = visit{Unknown: true, Took: checkLimit}
		}
		return s.save()
	})
	return s, err
}

func (s survey) save() error {
	if *reachIn == "" {
		return nil
	}
	text, _ := json.Marshal(s)
	return os.WriteFile(*reachIn, text, 0o600)
}

func (s survey) reaching(id string, checks []lab.Check) []lab.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c lab.Check) bool {
		return !s[c.Name].Unknown && !slices.Contains(s[c.Name].Reaches, id)
	})
}

func (s survey) quickestFirst(checks []lab.Check) []lab.Check {
	return slices.SortedStableFunc(slices.Values(checks), func(a, b lab.Check) int { return cmp.Compare(s[a.Name].Took, s[b.Name].Took) })
}
