// Command trace has TLC check a saved history against its spec again. The tests of this
// package record such histories, and save any that is rejected. Run it from the root of
// the repository:
//
//	go run ./spec/trace /tmp/braid-traces/KeyOrder-1.tla
//
// It exits 1 unless the spec allows the history. docs/validation.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, "spec", os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "trace:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, specDir string, args []string) error {
	if len(args) != 1 {
		return errors.New("name one saved history, as in: go run ./spec/trace KeyOrder-1.tla")
	}
	text, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	states, err := history(text).check(ctx, specDir)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "The spec allows this history (%d states).\n", states)
	return err
}
