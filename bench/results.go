package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A metric is something that a run measures. Its name is its heading in the tables.
type metric string

const (
	rate        metric = "jobs/s"
	seconds     metric = "seconds"
	walPerJob   metric = "WAL B/job"
	lifeWAL     metric = "WAL B/job, whole life"
	deadTuples  metric = "dead tuples"
	serverCPU   metric = "server CPU µs/job"
	clientCPU   metric = "client CPU µs/job"
	peakMemory  metric = "worker MiB"
	steadyRate  metric = "steady jobs/s"
	worstRate   metric = "worst second's jobs/s"
	prunes      metric = "prunes"
	leftBehind  metric = "most jobs waiting"
	worstBeside metric = "worst ms during the load"
	worstAlone  metric = "worst ms without it"
	loadSeconds metric = "seconds of the load"
	commitP50   metric = "p50 ms from commit"
	commitP99   metric = "p99 ms from commit"
	callP50     metric = "p50 ms from call"
	callP99     metric = "p99 ms from call"
	worstSmall  metric = "worst ms from commit"
	firstSmall  metric = "ms from the first worker's start"
	overviewMS  metric = "overview ms"
	jobPageMS   metric = "page of jobs ms"
	whyMS       metric = "why ms"
)

// A sample is what one run measured.
type sample map[metric]float64

func (s sample) String() string {
	var parts []string
	if jobs, ok := s[rate]; ok {
		parts = append(parts, number(jobs)+" "+string(rate))
	}
	for _, m := range slices.Sorted(maps.Keys(s)) {
		if m != rate {
			parts = append(parts, number(s[m])+" "+string(m))
		}
	}
	return strings.Join(parts, "; ")
}

func rateSample(jobs int64, elapsed time.Duration) sample {
	return sample{rate: float64(jobs) / elapsed.Seconds(), seconds: elapsed.Seconds()}
}

func valuesOf(samples []sample, m metric) (values []float64) {
	for _, s := range samples {
		if value, ok := s[m]; ok {
			values = append(values, value)
		}
	}
	return values
}

// A record is a cell's runs from one invocation.
type record struct {
	Setting string // the machine and the server
	Began   int64  // when the invocation did, in Unix seconds
	Commit  string `json:",omitempty"` // of Braid, if it is not the working tree
	Trial   bool   `json:",omitempty"` // too few runs, too short, scaled down or profiled: it meets no target
	Failure string `json:",omitempty"` // why the cell has no figure
	Samples []sample
}

// results holds each cell's latest record, by the cell's name.
type results map[string]*record

func (r results) summary(cell string, m metric) (s summary, ok bool) {
	record := r[cell]
	if record == nil || record.Failure != "" {
		return s, false
	}
	values := valuesOf(record.Samples, m)
	if len(values) == 0 {
		return s, false
	}
	return summarize(values), true
}

func loadResults(path string) (results, error) {
	r := results{}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err != nil {
		return nil, fmt.Errorf("read earlier results from %s: %w", path, err)
	}
	return r, nil
}

func (r results) save(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return writeFile(path, string(text)+"\n")
}

// writeFile renames, so that an interrupt leaves the old file whole.
func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", []byte(text), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
