// Runplans reads the paths of plans, a line each, and runs them in a throwaway database.
// It answers each with a line: empty if it passed, and otherwise what it violated.
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/scratchdb"
	"github.com/braid/braid/traces"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Printf("%.200q\n", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	url, remove, err := scratchdb.Open(ctx, scratchdb.Local)
	if err != nil {
		return err
	}
	defer remove()
	h, err := harness.Open(ctx, url)
	if err != nil {
		return err
	}
	defer h.Close()
	paths := bufio.NewScanner(os.Stdin)
	for paths.Scan() {
		plan, err := traces.ReadFile(paths.Text())
		if err != nil {
			return err
		}
		run, err := h.Run(ctx, plan)
		if err != nil {
			return err
		}
		if !run.OK() {
			fmt.Print(run.Violations[0].Guarantee)
		}
		fmt.Println()
	}
	return paths.Err()
}
