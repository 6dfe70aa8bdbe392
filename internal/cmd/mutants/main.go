// Mutants plants each fault in the engine, and prints a table of which layer of
// checking catches it and how fast. It fails if a fault survives its own
// counterexample from TLC or, having none, the generated histories.
//
// Run it from the repository's root:
//
//	go run ./internal/cmd/mutants [-limit 1s] [-tests] [-save DIR] [FAULT...]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/internal/testdb"
)

var (
	limit = flag.Duration("limit", time.Second, "how long each generated layer searches")
	tests = flag.Bool("tests", false, "also run the engine's ordinary tests on each fault, which is slow")
	save  = flag.String("save", "", "write a shrunk trace of each fault to this `folder`")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) error {
	faults := mutants.All
	if len(names) > 0 {
		faults = nil
	}
	for _, name := range names {
		fault, ok := mutants.Named(name)
		if !ok {
			return fmt.Errorf("there is no fault %q", name)
		}
		faults = append(faults, fault)
	}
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

	columns := []string{"Fault", "Breaks", "TLC's counterexample", "Step by step", "Races"}
	if *tests {
		if failed, err := ordinaryTests(ctx, mutants.Fault{}); err != nil {
			return err
		} else if failed != notCaught {
			return fmt.Errorf("the ordinary tests fail with no fault planted: %s", failed)
		}
		columns = append(columns, "Ordinary tests")
	}
	printRow(columns)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
	var survivors []string
	for _, fault := range faults {
		cells, caught, err := hunt(ctx, h, fault)
		if err == nil && *tests {
			var cell string
			cell, err = ordinaryTests(ctx, fault)
			cells = append(cells, cell)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", fault.Name, err)
		}
		printRow(append([]string{"`" + fault.Name + "`", fault.Breaks}, cells...))
		if !caught {
			survivors = append(survivors, fault.Name)
		}
	}
	if len(survivors) > 0 {
		return fmt.Errorf("these faults survived: %s", strings.Join(survivors, ", "))
	}
	fmt.Printf("\nAll %d faults were caught. A dash means no counterexample to replay, or not caught within %s.\n", len(faults), *limit)
	return nil
}

func printRow(cells []string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }
