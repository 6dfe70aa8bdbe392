package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/proptest"
	"github.com/braid/braid/traces"
)

const notCaught = "–"

// How far the search goes for a fault that nothing has caught.
const (
	mostRaces    = 100
	stepsPerRace = 5
)

// A layer is one source of plans, and how far it has got with one fault.
type layer struct {
	// plan returns the nth plan, or nil if there are no more.
	plan   func(n int) *traces.Trace
	plans  int
	spent  time.Duration
	caught *harness.Run
}

func generated(plans *rapid.Generator[*traces.Trace]) *layer {
	return &layer{plan: func(n int) *traces.Trace { return plans.Example(n) }}
}

// replayed is the layer that has one plan: the fault's counterexample.
func replayed(fault mutants.Fault) (*layer, error) {
	var plan *traces.Trace
	var err error
	if fault.Counterexample != "" {
		plan, err = traces.ReadFile("traces/pass/" + fault.Counterexample + ".jsonl")
	}
	return &layer{plan: func(n int) *traces.Trace {
		if n > 0 {
			return nil
		}
		return plan
	}}, err
}

// search runs plans until one fails, or the layer has run so many, and for so long, in all.
func (l *layer) search(ctx context.Context, h *harness.Harness, plans int, spent time.Duration) error {
	for l.caught == nil && (l.plans < plans || l.spent < spent) {
		began := time.Now()
		plan := l.plan(l.plans)
		if plan == nil {
			break
		}
		run, err := h.Run(ctx, plan)
		if err != nil {
			return err
		}
		if l.plans, l.spent = l.plans+1, l.spent+time.Since(began); !run.OK() {
			l.caught = run
		}
	}
	return nil
}

func (l *layer) String() string {
	if l.caught == nil {
		return notCaught
	}
	return fmt.Sprintf("%.1f s, plan %d", l.spent.Seconds(), l.plans)
}

// hunt plants a fault in the database, sets each layer on it, and fills in a cell for each.
func hunt(ctx context.Context, h *harness.Harness, fault mutants.Fault, cells []string) (caught bool, err error) {
	replays, err := replayed(fault)
	if err != nil {
		return false, err
	}
	steps, races := generated(proptest.StepPlans()), generated(proptest.RacePlans())
	layers := []*layer{replays, steps, races}
	hasCaught := func(l *layer) bool { return l.caught != nil }

	restore, err := fault.Plant(ctx, h.Pool())
	if err != nil {
		return false, err
	}
	// The bounds that decide are counts, so a busy machine gives the same answer.
	err = errors.Join(replays.search(ctx, h, 1, 0), steps.search(ctx, h, 1, *limit), races.search(ctx, h, 1, *limit))
	for n := 1; err == nil && n <= mostRaces && !slices.ContainsFunc(layers, hasCaught); n++ {
		if err = steps.search(ctx, h, n*stepsPerRace, 0); err == nil && steps.caught == nil {
			err = races.search(ctx, h, n, 0)
		}
	}
	if err != nil {
		return false, err
	}
	first := slices.IndexFunc(layers, hasCaught)
	if *save != "" && first >= 0 {
		shrunk := h.Shrink(ctx, layers[first].caught, time.Minute)
		shrunk.Fault = fault.Name
		if err := shrunk.Save(filepath.Join(*save, fault.Name+".jsonl")); err != nil {
			return false, err
		}
	}
	if err := restore(ctx); err != nil {
		return false, err
	}

	for i, l := range layers {
		cells[i] = l.String()
		if l.caught == nil {
			continue
		}
		// A plan that fails anyway has caught nothing.
		control, err := h.Run(ctx, l.caught.Trace)
		if err != nil {
			return false, err
		}
		if !control.OK() {
			return false, fmt.Errorf("a plan fails with no fault planted:\n%s", control.Story())
		}
	}
	if fault.Counterexample != "" && replays.caught == nil {
		cells[0] = "SURVIVED"
		return false, nil
	}
	return first >= 0, nil
}
