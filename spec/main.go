// Command spec runs TLC on configs in spec/tla and prints what it finds, with
// any counterexample. With no arguments it lists the configs. Run it from the
// root of the repository:
//
//	go run ./spec ShardedPrune.MatchWithoutShard
//
// With -model, it also compares a passing config's states and edges with those
// that package model reaches.
//
// It exits 1 if a config does not end as it says that it must.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/braid/braid/internal/check/conformance"
	"github.com/braid/braid/internal/check/tlc"
)

func main() {
	withModel := flag.Bool("model", false, "also compare the config with package model")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, filepath.Join("spec", "tla"), flag.Args(), *withModel)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "spec:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, dir string, names []string, withModel bool) error {
	if len(names) == 0 {
		return list(out, dir)
	}
	jar, err := tlc.Jar(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range names {
		c, err := tlc.Load(dir, strings.TrimSuffix(filepath.Base(name), ".cfg"))
		if err != nil {
			return fmt.Errorf("%w; `go run ./spec` lists the configs", err)
		}
		r, err := tlc.Run(ctx, jar, c, withModel)
		if err != nil {
			return err
		}
		verdict := "passes"
		if r.Violated != "" {
			verdict = "violates " + r.Violated
		}
		_, err = fmt.Fprintf(out, "%s\n%s%s %s (%d states)\n", c.Story, r.Trace, c.Name, verdict, r.States)
		failures = append(failures, err, c.Judge(r))
		if withModel {
			size, err := conformance.Compare(c, r.Graph)
			if err == nil {
				_, err = fmt.Fprintf(out, "The model reaches the same %s.\n", size)
			}
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func list(out io.Writer, dir string) error {
	configs, err := tlc.Configs(dir)
	if err != nil {
		return fmt.Errorf("%w; run this from the root of the repository", err)
	}
	for _, c := range configs {
		verdict := "passes"
		if c.Soak {
			verdict = "passes (soak)"
		}
		if c.Violates != "" {
			verdict = "violates " + c.Violates
		}
		_, failed := fmt.Fprintf(out, "%-40s %s\n", c.Name, verdict)
		err = cmp.Or(err, failed)
	}
	return err
}
