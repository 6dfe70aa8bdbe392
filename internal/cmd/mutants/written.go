package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/check/lab"
	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/internal/testdb"
)

// huntWritten prints which layer of checking catches each fault, and how fast. It fails if a
// fault survives its own counterexample from TLC or, having none, the generated plans.
func huntWritten(ctx context.Context, shop *shop, faults []mutants.Fault) error {
	url, remove, err := testdb.Open(ctx)
	if err != nil {
		return err
	}
	defer remove()
	h, err := harness.Open(ctx, url)
	if err != nil {
		return err
	}
	defer h.Close()

	columns := []string{"Fault", "Breaks", "TLC's counterexample", "Step by step", "Races", "Workers"}
	if *tests {
		columns = append(columns, "Ordinary tests")
	}
	printHead(columns...)
	var survivors []string
	for _, fault := range faults {
		cells, caught, err := huntInEveryLayer(ctx, shop, h, fault)
		if err != nil {
			return fmt.Errorf("%s: %w", fault.Name, err)
		}
		printRow(append([]string{"`" + fault.Name + "`", fault.Breaks}, cells...)...)
		if !caught {
			survivors = append(survivors, fault.Name)
		}
	}
	if len(survivors) > 0 {
		return fmt.Errorf("these faults survived: %s", strings.Join(survivors, ", "))
	}
	fmt.Printf("\nAll %d written faults were caught. A dash means that a layer was not tried, or took over %s.\n\n", len(faults), *limit)
	return nil
}

func huntInEveryLayer(ctx context.Context, shop *shop, h *harness.Harness, fault mutants.Fault) (cells []string, caught bool, err error) {
	cells = []string{notCaught, notCaught, notCaught, notCaught}
	if fault.InGo() {
		plans, err := shop.plans()
		if err != nil {
			return nil, false, err
		}
		plans = slices.DeleteFunc(slices.Clone(plans), func(c lab.Check) bool { return !strings.HasPrefix(c.Name, "work/") })
		if cells[3], err = huntInBuild(ctx, shop, fault, plans); err != nil {
			return nil, false, err
		}
		caught = cells[3] != notCaught
	} else if caught, err = hunt(ctx, h, fault, cells); err != nil {
		return nil, false, err
	}
	if !*tests {
		return cells, caught, nil
	}
	all, err := shop.Tests(ctx)
	if err != nil {
		return nil, false, err
	}
	cell, err := huntInBuild(ctx, shop, fault, all)
	return append(cells, cell), caught, err
}

// huntInBuild names the first of some checks that fails on a build with the fault.
func huntInBuild(ctx context.Context, shop *shop, fault mutants.Fault, checks []lab.Check) (cell string, err error) {
	files, err := fault.Sources()
	if err != nil {
		return "", err
	}
	cell = notCaught
	err = shop.each(ctx, 1, func(b *lab.Bench, _ int) error {
		failure, err := shop.firstFailure(ctx, b, lab.Variant{Files: files}, checks)
		if failure != nil {
			cell = failure.Check + ": " + failure.How
		}
		return err
	})
	return cell, err
}
