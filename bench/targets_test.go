package main

import (
	"slices"
	"strings"
	"testing"
)

func runsOf(rates ...float64) *record {
	r := &record{}
	for _, value := range rates {
		r.Samples = append(r.Samples, sample{rate: value})
	}
	return r
}

func TestVerdicts(t *testing.T) {
	twice := faster("twice", "a", "b", 2)
	fast := runsOf(900).Samples
	for name, test := range map[string]struct {
		target            target
		a, b              *record
		measured, verdict string
	}{
		"at the bound":        {twice, runsOf(200), runsOf(100), "2.00×", "met"},
		"just short":          {twice, runsOf(199.9), runsOf(100), "1.99×", "missed"},
		"one lucky run":       {twice, runsOf(150, 900, 150), runsOf(100), "1.50×", "missed"},
		"no peer":             {twice, runsOf(900), nil, "not measured: b", "missed"},
		"a peer that did nil": {twice, runsOf(900), runsOf(0), "not measured: b", "missed"},
		"a later run failed":  {twice, &record{Samples: fast, Failure: "lost a job"}, runsOf(100), "not measured: a", "missed"},
		"a trial":             {twice, &record{Samples: fast, Trial: true}, runsOf(100), "trial only", "missed"},
		"a peer's trial":      {twice, runsOf(9000), &record{Samples: fast, Trial: true}, "trial only", "missed"},
		"another machine":     {twice, &record{Samples: fast, Setting: "larger"}, runsOf(100), "one setting", "missed"},
		"another invocation":  {twice, &record{Samples: fast, Began: 1}, runsOf(100), "measured apart", "met"},
		"at most, at it":      {compare("", rate, "a", "b", atMost, 1.25), runsOf(125), runsOf(100), "1.25×", "met"},
		"at most, just over":  {compare("", rate, "a", "b", atMost, 1.25), runsOf(125.1), runsOf(100), "1.26×", "missed"},
		"under, at it":        {compare("", rate, "a", "b", under, 3), runsOf(300), runsOf(100), "3.00×", "missed"},
		"none, and none":      {target{figure: figure{"a", rate}, relation: atMost}, runsOf(0), nil, "0", "met"},
		"none, but one":       {target{figure: figure{"a", rate}, relation: atMost}, runsOf(1), nil, "1", "missed"},
		"none, unmeasured":    {target{figure: figure{"a", deadTuples}, relation: atMost}, runsOf(0), nil, "not measured", "missed"},
	} {
		var printed strings.Builder
		if err := printTargets(&printed, []target{test.target}, results{"a": test.a, "b": test.b}); err != nil {
			t.Fatal(err)
		}
		if row := printed.String(); !strings.Contains(row, test.measured) || !strings.HasSuffix(row, " "+test.verdict+"\n") {
			t.Errorf("%s: got %q, want %q and %q", name, row, test.measured, test.verdict)
		}
	}
}

func TestOnlyFullRunsCount(t *testing.T) {
	for _, test := range []struct {
		options
		trial bool
	}{
		{options{runs: 3, duration: fullDuration, scale: 1}, false},
		{options{runs: 2, duration: fullDuration, scale: 1}, true},
		{options{runs: 3, duration: fullDuration - 1, scale: 1}, true},
		{options{runs: 3, duration: fullDuration, scale: 0.5}, true},
		{options{runs: 3, duration: fullDuration, scale: 1, profileDir: "profiles"}, true},
	} {
		c := cell{workload: "drain", system: "braid"}
		l := &lab{options: test.options, server: &server{}, results: results{c.name(): runsOf(1, 2, 3)}}
		for run := range test.runs {
			l.keep(c, run, sample{rate: 9}, nil)
		}
		if got := l.results[c.name()]; got.Trial != test.trial || len(got.Samples) != test.runs {
			t.Errorf("%+v: got %+v", test.options, got)
		}
	}
}

func TestEveryTargetHasItsCells(t *testing.T) {
	all, err := choose(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, target := range targets {
		for _, name := range []string{target.figure.cell, target.base.cell} {
			if name != "" && !slices.ContainsFunc(all, func(c cell) bool { return c.name() == name }) {
				t.Errorf("%s: no cell is called %s", target.name, name)
			}
		}
	}
}
