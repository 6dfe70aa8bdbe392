package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// report writes all saved results to files, and prints those that concern the chosen cells.
// The targets come last.
func report(o options, chosen []cell, r results) error {
	all := tables(groups, r) + targetTable(r)
	if err := writeFile(filepath.Join(o.outDir, "results.md"), all); err != nil {
		return err
	}
	if err := writeCharts(o.outDir, r); err != nil {
		return err
	}
	if o.docsDir != "" {
		if err := writeDocs(o.docsDir, r); err != nil {
			return err
		}
	}

	isChosen := func(name string) bool {
		return slices.ContainsFunc(chosen, func(c cell) bool { return c.name() == name })
	}
	fmt.Print(tables(slices.DeleteFunc(slices.Clone(groups), func(g group) bool {
		return !slices.ContainsFunc(g.cells, func(c cell) bool { return isChosen(c.name()) })
	}), r))
	return printTargets(os.Stdout, slices.DeleteFunc(targetsFor(r), func(t target) bool {
		return !isChosen(t.figure.cell) && !isChosen(t.base.cell)
	}), r)
}

// writeCharts leaves alone a chart whose figures are not all there.
func writeCharts(dir string, r results) error {
	for _, c := range charts {
		if !c.complete(r) {
			continue
		}
		if err := writeFile(filepath.Join(dir, c.file), c.svg(r)); err != nil {
			return err
		}
	}
	return nil
}

// writeDocs replaces the tables and charts of the performance page for which there are results.
func writeDocs(dir string, r results) error {
	path := filepath.Join(dir, "performance.md")
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var complete []group
	blocks := map[string]string{}
	for _, g := range groups {
		if g.complete(r) {
			complete, blocks[g.name] = append(complete, g), g.table(r)
		} else {
			log.Printf("%s keeps its table %s, for which results are missing", path, g.name)
		}
	}
	for _, c := range charts {
		if c.complete(r) {
			blocks[c.file] = fmt.Sprintf("![%s](img/%s)\n", c.title, c.file)
		}
	}
	blocks["settings"] = settings(complete, r)
	page := string(text)
	for name, block := range blocks {
		if page, err = replaceBlock(page, name, block); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := writeCharts(filepath.Join(dir, "img"), r); err != nil {
		return err
	}
	return writeFile(path, page)
}

func replaceBlock(page, name, block string) (string, error) {
	begin, end := "<!-- bench: "+name+" -->\n", "<!-- end -->\n"
	before, rest, _ := strings.Cut(page, begin)
	_, after, ok := strings.Cut(rest, end)
	if !ok {
		return "", fmt.Errorf("the lines %q and %q are missing", begin, end)
	}
	return before + begin + "\n" + block + "\n" + end + after, nil
}
