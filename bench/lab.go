package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"time"
)

// errUnavailable marks a cell that this machine cannot measure. It is no failure of the run.
var errUnavailable = errors.New("not measured")

// A lab runs cells, one at a time, on one server.
type lab struct {
	options
	*server
	results   results
	systems   map[string]system
	templates map[system]database
	backlogs  map[int64]*backlog
	scratch   *database
	other     otherBuild
	began     time.Time
	running   cell
}

func newLab(o options, saved results) *lab {
	l := &lab{options: o, results: saved, templates: map[system]database{}, backlogs: map[int64]*backlog{}, began: time.Now()}
	l.systems = map[string]system{
		"braid":  braidQueue{},
		"idle":   braidQueue{idleQueues: l.scaled(1000)},
		"river":  riverQueue{},
		"insert": plainTable{},
		"copy":   plainTable{copies: true},
	}
	return l
}

func (l *lab) scaled(jobs int64) int64 { return int64(math.Ceil(float64(jobs) * l.scale)) }

func (l *lab) workerSpec() workerSpec {
	return workerSpec{Concurrency: l.concurrency, ProfileDir: l.profileFolder()}
}

func (l *lab) everydayWorker() workerSpec {
	return workerSpec{Concurrency: defaultConcurrency, BindsPeers: true, ProfileDir: l.profileFolder()}
}

// clone copies a system's installed database, which is quicker than installing again.
func (l *lab) clone(ctx context.Context, s system) (database, error) {
	template, ok := l.templates[s]
	if !ok {
		var err error
		if template, err = l.create(ctx, "template0"); err != nil {
			return database{}, err
		}
		if err := s.install(ctx, template.url); err != nil {
			return database{}, fmt.Errorf("install: %w", err)
		}
		if err := installBusiness(ctx, template.url); err != nil {
			return database{}, err
		}
		l.templates[s] = template
	}
	return l.create(ctx, template.name)
}

// fresh returns a new database, which lasts until the next call or the end of the run.
func (l *lab) fresh(ctx context.Context, s system, jobs shape) (database, error) {
	l.dropScratch()
	db, err := l.clone(ctx, s)
	if err != nil {
		return db, err
	}
	l.scratch = &db
	if jobs.delayed {
		err = l.delayCommits(ctx, db)
	}
	return db, err
}

func (l *lab) dropScratch() {
	if l.scratch != nil {
		l.drop(*l.scratch)
		l.scratch = nil
	}
}

// measure takes one run of every cell, then a second in the opposite order, and so on, so
// that a drift in the machine favours no system. Slow commits come last, as they cannot be undone.
func (l *lab) measure(ctx context.Context, chosen []cell) (failed int, err error) {
	for _, slow := range []bool{false, true} {
		turn := slices.DeleteFunc(slices.Clone(chosen), func(c cell) bool { return c.slow != slow })
		for run := range l.runs {
			for _, c := range turn {
				if run > 0 && (c.once || l.results[c.name()].Failure != "") {
					continue
				}
				began := time.Now()
				result, err := l.runOnce(ctx, c)
				if ctx.Err() != nil {
					return failed, ctx.Err()
				}
				if err != nil && !errors.Is(err, errUnavailable) {
					failed++
				}
				log.Printf("%-26s run %d, %4.1f s: %s", c.name(), run+1, time.Since(began).Seconds(), l.keep(c, run, result, err))
				if err := l.results.save(l.resultsPath()); err != nil {
					return failed, err
				}
			}
			slices.Reverse(turn)
		}
		for jobs, b := range l.backlogs {
			l.drop(b.database)
			delete(l.backlogs, jobs)
		}
	}
	return failed, nil
}

func (l *lab) runOnce(ctx context.Context, c cell) (sample, error) {
	if c.slow {
		if err := l.slowCommits(ctx); err != nil {
			return nil, err
		}
	}
	if c.system == otherSystem {
		return l.other.run(ctx, l, c)
	}
	return l.runHere(ctx, c)
}

func (l *lab) runHere(ctx context.Context, c cell) (sample, error) {
	s, ok := l.systems[c.system]
	if !ok {
		return nil, fmt.Errorf("%w: %s is not available", errUnavailable, c.system)
	}
	l.running = c
	defer l.dropScratch()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute+10*l.duration)
	defer cancel()
	return c.load.measure(ctx, l, s)
}

// keep records a run, and describes it. A cell's first run replaces what earlier invocations left.
func (l *lab) keep(c cell, run int, result sample, err error) string {
	if run == 0 {
		l.results[c.name()] = &record{Setting: l.setting, Began: l.began.Unix(), Trial: true}
		if l.concurrency != bulkConcurrency {
			l.results[c.name()].Setting += fmt.Sprintf("; -concurrency %d", l.concurrency)
		}
		if c.system == otherSystem {
			l.results[c.name()].Commit = l.other.commit
		}
	}
	record := l.results[c.name()]
	if err != nil {
		record.Failure = err.Error()
		return record.Failure
	}
	record.Samples = append(record.Samples, result)
	record.Trial = l.duration < fullDuration || l.scale < 1 || l.profileDir != "" || !c.once && len(record.Samples) < fullRuns
	return result.String()
}
