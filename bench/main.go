// Bench measures Braid beside River, Awa and a plain table on one PostgreSQL server, and ends
// with a row for each target. docs/performance.md describes the method.
//
//	go run .                                         everything
//	go run . -list                                   the groups and their cells
//	go run . -workloads everyday                     one group
//	go run . -workloads drain -systems braid -runs 1 one cell, once
//	go run . -workloads drain -against HEAD~1        beside another commit
//	go run . -report -docs ../docs                   put the saved results in the docs
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Less than this is a trial, which meets no target.
const (
	fullRuns     = 3
	fullDuration = 3 * time.Second
)

var warnings = loggerFrom(slog.LevelWarn)

func loggerFrom(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

type options struct {
	workloads, systemList         []string
	runs, concurrency             int
	duration                      time.Duration
	scale                         float64
	databaseURL, dataDir, against string
	outDir, docsDir, profileDir   string
	list, reportOnly              bool
}

func (o options) resultsPath() string { return filepath.Join(o.outDir, "results.json") }

func parseOptions() (o options, err error) {
	list := func(into *[]string) func(string) error {
		return func(text string) error {
			*into = append(*into, strings.Split(text, ",")...)
			return nil
		}
	}
	flag.Func("workloads", "`names` of workloads or groups, with commas between (default all)", list(&o.workloads))
	flag.Func("systems", "`names` of systems, with commas between (default all)", list(&o.systemList))
	flag.IntVar(&o.runs, "runs", fullRuns, "runs of each cell")
	flag.DurationVar(&o.duration, "duration", fullDuration, "the least time that a run measures")
	flag.Float64Var(&o.scale, "scale", 1, "shrink every backlog, and the long run, by this factor, for a trial")
	flag.IntVar(&o.concurrency, "concurrency", bulkConcurrency, "Braid's concurrency, where the workload names none")
	flag.StringVar(&o.databaseURL, "database-url", "", "`URL` of an idle server, for a role that may create databases (default: start a local one)")
	flag.StringVar(&o.dataDir, "data", "", "`folder` for the local server's data, such as /dev/shm for memory (default: the temporary folder)")
	flag.StringVar(&o.against, "against", "", "also measure this `commit` of Braid in each of Braid's cells")
	flag.StringVar(&o.outDir, "out", "out", "`folder` for results and charts; results add to those already there")
	flag.StringVar(&o.docsDir, "docs", "", "also write the results and charts into this docs `folder`")
	flag.StringVar(&o.profileDir, "profile", "", "`folder` for CPU profiles of the producers, each Go worker process and, with perf, the server")
	flag.BoolVar(&o.list, "list", false, "list the groups and their cells")
	flag.BoolVar(&o.reportOnly, "report", false, "report the saved results, and measure nothing")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; choose cells with -workloads and -systems", flag.Arg(0))
	case o.runs < 1 || o.duration <= 0 || o.concurrency < 1:
		err = errors.New("-runs, -duration and -concurrency must be positive")
	case o.dataDir != "" && o.databaseURL != "":
		err = errors.New("-data is for the benchmark's own server; drop it or -database-url")
	case !(o.scale > 0 && o.scale <= 1):
		err = errors.New("-scale must be above 0 and at most 1")
	}
	return o, err
}

// childCommand is what this process is to do, if the benchmark itself started it.
func childCommand() func(argument string) error {
	if len(os.Args) != 3 {
		return nil
	}
	return map[string]func(string) error{workerCommand: runWorker, cellCommand: runCell}[os.Args[1]]
}

func main() {
	log.SetFlags(0)
	if command := childCommand(); command != nil {
		if err := command(os.Args[2]); err != nil {
			log.Fatalf("bench %s: %v", os.Args[1], err)
		}
		return
	}
	o, err := parseOptions()
	var chosen []cell
	if err == nil {
		chosen, err = choose(o.workloads, o.systemList)
	}
	if err != nil {
		log.Print("bench: ", err)
		os.Exit(2)
	}
	if o.list {
		listCells()
		return
	}
	if err := run(o, chosen); err != nil {
		log.Fatal("bench: ", err)
	}
}

func listCells() {
	for _, g := range groups {
		fmt.Printf("%s: %s\n", g.name, g.title)
		for _, c := range g.cells {
			fmt.Printf("  %-19s %-7s %s\n", c.workload, c.system, c.label)
		}
	}
}

// run fails if a cell did. A missed target is a result, not a failure.
func run(o options, chosen []cell) error {
	saved, err := loadResults(o.resultsPath())
	if err != nil {
		return err
	}
	if o.against != "" {
		chosen = withTwins(chosen)
	}
	failed := 0
	if !o.reportOnly {
		if failed, err = measure(o, chosen, saved); err != nil {
			return err
		}
	} else if len(saved) == 0 {
		return fmt.Errorf("%s holds no results to report", o.resultsPath())
	}
	if err := report(o, chosen, saved); err != nil {
		return err
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d cells failed; %s has the causes", failed, len(chosen), o.resultsPath())
	}
	return nil
}

func measure(o options, chosen []cell, saved results) (failed int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l := newLab(o, saved)
	if o.against != "" {
		if l.other, err = buildOther(ctx, o.against); err != nil {
			return 0, err
		}
	}
	if slices.ContainsFunc(chosen, func(c cell) bool { return c.system == "awa" }) {
		if awa, err := buildAwa(ctx); err != nil {
			log.Print(err)
		} else {
			l.systems["awa"] = awa
		}
	}
	if l.server, err = openServer(ctx, o.databaseURL, o.dataDir); err != nil {
		return 0, err
	}
	defer l.close()
	log.Printf("%d cells on %s", len(chosen), l.setting)
	return l.measure(ctx, chosen)
}
