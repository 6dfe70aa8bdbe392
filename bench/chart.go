package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// A chart is panels of bars: a bar is a cell's median, and its whisker the range of its runs.
type chart struct {
	file, title string
	panels      []panel
}

type panel struct {
	title, group string
	workloads    []string // all of the group's, if empty
	metric       metric
}

var charts = []chart{
	{"everyday.svg", "Everyday workloads, default settings: longer is better", []panel{
		{"One job in each business transaction", "everyday", []string{"business"}, rate},
		{"The same, slow commits", "everyday", []string{"business-slow"}, rate},
		{"With a worker keeping up", "everyday", []string{"worked"}, rate},
		{"Batches of unlike jobs", "everyday", []string{"unlike"}, rate},
		{"Draining those", "everyday", []string{"unlike-drain"}, rate},
	}},
	{"throughput.svg", "Throughput: longer is better", []panel{
		{"Bulk enqueue, 16 producers, width 8", "bulk", []string{"bulk-8"}, rate},
		{"Draining 200,000 jobs", "draining", nil, rate},
		{"Producing and working together", "mixed", nil, rate},
	}},
	{"single-jobs.svg", "One job a commit, 16 producers: longer is better", []panel{
		{"No standby", "single", nil, rate},
		{"A synchronous standby that answers 2 ms late", "slow", nil, rate},
	}},
	{"width-sweep.svg", "Bulk enqueue by width, 16 producers", []panel{
		{"Throughput", "sweep", nil, rate},
	}},
	{"latency.svg", "Commit to handler at 50 jobs/s: shorter is better", []panel{
		{"Median", "latencies", nil, commitP50},
		{"Tail", "latencies", nil, commitP99},
	}},
}

// The chart paints its own background, so that it reads on a page of either colour.
const chartStyle = `<style>
svg { --paper: #ffffff; --ink: #1f2328; --quiet: #59636e; --braid: #0969da; --peer: #afb8c1; font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #f0f6fc; --quiet: #9198a1; --braid: #4493f8; --peer: #57606a } }
.paper { fill: var(--paper) } .braid { fill: var(--braid) } .peer { fill: var(--peer) }
text { fill: var(--ink) } path { stroke: var(--ink) }
.title { font-size: 16px; font-weight: 600 } .panel { font-weight: 600 } .quiet { fill: var(--quiet); font-weight: 400 }
</style>
`

const (
	chartWidth = 760
	margin     = 16
	barsLeft   = 270
	barsWidth  = 400
	rowHeight  = 24
)

func (c chart) svg(r results) string {
	var body strings.Builder
	y := 30
	fmt.Fprintf(&body, `<text class="title" x="%d" y="%d">%s</text>`+"\n", margin, y, html.EscapeString(c.title))
	trial := false
	for _, p := range c.panels {
		y += 34
		fmt.Fprintf(&body, `<text class="panel" x="%d" y="%d">%s <tspan class="quiet">(%s)</tspan></text>`+"\n",
			margin, y, html.EscapeString(p.title), html.EscapeString(string(p.metric)))
		cells, longest := slices.DeleteFunc(p.cells(), func(c cell) bool { return r[c.name()] == nil }), 1e-9
		for _, cell := range cells {
			if s, ok := r.summary(cell.name(), p.metric); ok {
				longest, trial = max(longest, s.high), trial || r[cell.name()].Trial
			}
		}
		for _, cell := range cells {
			y += rowHeight
			s, ok := r.summary(cell.name(), p.metric)
			if len(p.workloads) == 1 {
				cell.label = systemNames[cell.system]
			}
			drawBar(&body, y, cell, s, ok, barsWidth/longest)
		}
	}
	note := "A bar is the median of its runs; the line goes from the lowest to the highest."
	if trial {
		note += " Trial runs: not for publication."
	}
	y += 32
	fmt.Fprintf(&body, `<text class="quiet" x="%d" y="%d">%s</text>`+"\n", margin, y, note)
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%[3]s</title>
%[4]s<rect class="paper" width="100%%" height="100%%" rx="6"/>
%[5]s</svg>
`, chartWidth, y+margin, html.EscapeString(c.title), chartStyle, body.String())
}

func (c chart) complete(r results) bool {
	return !slices.ContainsFunc(c.panels, func(p panel) bool { return !group{cells: p.cells()}.complete(r) })
}

func (p panel) cells() []cell {
	g := groups[slices.IndexFunc(groups, func(g group) bool { return g.name == p.group })]
	return slices.DeleteFunc(slices.Clone(g.cells), func(c cell) bool {
		return len(p.workloads) > 0 && !slices.Contains(p.workloads, c.workload)
	})
}

func drawBar(svg *strings.Builder, y int, c cell, s summary, measured bool, scale float64) {
	fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-10, y, html.EscapeString(c.label))
	if !measured {
		fmt.Fprintf(svg, `<text class="quiet" x="%d" y="%d">not measured</text>`+"\n", barsLeft, y)
		return
	}
	class := "peer"
	if c.system == "braid" {
		class = "braid"
	}
	low, high := barsLeft+s.low*scale, barsLeft+s.high*scale
	fmt.Fprintf(svg, `<rect class="%s" x="%d" y="%d" width="%.1f" height="16" rx="2"/>`, class, barsLeft, y-13, s.median*scale)
	fmt.Fprintf(svg, `<path d="M%.1[1]f %[3]dv6m0-3H%.1[2]fm0-3v6" fill="none"/>`, low, high, y-8)
	fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s</text>`+"\n", high+8, y, number(s.median))
}
