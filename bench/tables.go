package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// awaPublished is Awa's own sweep, in jobs/s by width, from its ADR-025. It ran on larger hardware.
var awaPublished = map[string]string{
	"bulk-1/braid": "42,516",
	"bulk-2/braid": "68,065",
	"bulk-4/braid": "116,852",
	"bulk-8/braid": "157,000",
}

// tables gives the groups' figures as Markdown, padded to read on a terminal too.
func tables(shown []group, r results) string {
	var text strings.Builder
	text.WriteString(settings(shown, r))
	for _, g := range shown {
		if g.measured(r) {
			fmt.Fprintf(&text, "\n### %s\n\n%s", g.title, g.table(r))
		}
	}
	return text.String() + "\n"
}

// settings says where the groups were measured.
func settings(shown []group, r results) string {
	groupsOf := map[string][]string{}
	for _, g := range shown {
		for _, c := range g.cells {
			if record := r[c.name()]; record != nil {
				groupsOf[record.Setting] = append(groupsOf[record.Setting], "`"+g.name+"`")
			}
		}
	}
	var text strings.Builder
	for _, setting := range slices.Sorted(maps.Keys(groupsOf)) {
		fmt.Fprintf(&text, "- %s: %s.\n", strings.Join(slices.Compact(groupsOf[setting]), ", "), setting)
	}
	return text.String()
}

func (g group) measured(r results) bool {
	return slices.ContainsFunc(g.cells, func(c cell) bool { return r[c.name()] != nil && !c.hidden })
}

// complete reports whether all of Braid's cells have a record. A peer may be left out.
func (g group) complete(r results) bool {
	return !slices.ContainsFunc(g.cells, func(c cell) bool { return c.system == "braid" && r[c.name()] == nil })
}

func (g group) table(r results) string {
	if len(g.metrics) == 0 {
		return g.sideBySide(r)
	}
	heading := []string{"", string(g.metrics[0]), "lowest to highest"}
	for _, m := range g.metrics[1:] {
		heading = append(heading, string(m))
	}
	isSweep := g.name == "sweep"
	if isSweep {
		heading = append(heading, "Awa's published jobs/s, on larger hardware")
	}
	rows := [][]string{heading}
	for _, c := range g.cells {
		if r[c.name()] == nil || c.hidden {
			continue
		}
		row := cellRow(c, g.metrics, r)
		if isSweep {
			row = append(row, awaPublished[c.name()])
		}
		rows = append(rows, row)
	}
	return markdownTable(rows, "-:")
}

// sideBySide has a row for each workload, and a column for each system.
func (g group) sideBySide(r results) string {
	rows := [][]string{{"", "Braid", "River", "Braid ÷ River", systemNames["insert"]}}
	for _, c := range g.cells {
		river, insert := c.workload+"/river", c.workload+"/insert"
		if c.system == "braid" && cmp.Or(r[c.name()], r[river], r[insert]) != nil {
			rows = append(rows, []string{c.detail, withRange(r, c.name(), c.metric), withRange(r, river, c.metric),
				ratio(r, c.name(), river, c.metric), withRange(r, insert, c.metric)})
		}
	}
	return markdownTable(rows, "-:")
}

func withRange(r results, cell string, m metric) string {
	s, ok := r.summary(cell, m)
	switch {
	case r[cell] == nil:
		return ""
	case !ok:
		return "not measured"
	case r[cell].Trial:
		return number(s.median) + " (trial)"
	}
	return fmt.Sprintf("%s (%s to %s)", number(s.median), number(s.low), number(s.high))
}

func ratio(r results, cell, base string, m metric) string {
	over, _ := r.summary(cell, m)
	under, _ := r.summary(base, m)
	if over.median <= 0 || under.median <= 0 || r[cell].Setting != r[base].Setting {
		return ""
	}
	text := fmt.Sprintf("%.2f", over.median/under.median)
	if r[cell].Began != r[base].Began {
		text += " (measured apart)"
	}
	return text
}

func cellRow(c cell, metrics []metric, r results) []string {
	row := []string{c.label, "not measured", ""}
	if s, ok := r.summary(c.name(), metrics[0]); ok {
		row[1], row[2] = number(s.median), number(s.low)+" to "+number(s.high)
		switch {
		case r[c.name()].Trial:
			row[2] += " (trial)"
		case c.once:
			row[2] = "one run"
		}
	}
	for _, m := range metrics[1:] {
		text := ""
		if s, ok := r.summary(c.name(), m); ok {
			text = number(s.median)
		}
		row = append(row, text)
	}
	return row
}

func targetTable(r results) string {
	rows := [][]string{{"Target", "Bound", "Measured", "Verdict"}}
	for _, t := range targetsFor(r) {
		rows = append(rows, t.row(r))
	}
	return "### Targets\n\n" + markdownTable(rows, "--")
}

// markdownTable aligns every column but the first by ruleEnd: "-:" for right, "--" for left.
func markdownTable(rows [][]string, ruleEnd string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, text := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(text), 3)
		}
	}
	rule := []string{strings.Repeat("-", widths[0])}
	for _, width := range widths[1:] {
		rule = append(rule, strings.Repeat("-", width-2)+ruleEnd)
	}
	var table strings.Builder
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, text := range row {
			width := -widths[i]
			if i > 0 && ruleEnd == "-:" {
				width = widths[i]
			}
			fmt.Fprintf(&table, "| %*s ", width, text)
		}
		table.WriteString("|\n")
	}
	return table.String()
}
