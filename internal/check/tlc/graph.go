package tlc

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// Edge is a step between two states. TLC names the action without its parameters.
type Edge struct{ From, Action, To string }

// Graph is every state that a config reaches, by TLC's fingerprint, and every
// step between two.
type Graph struct {
	States map[string]Record
	Edges  []Edge
}

var (
	dotEdge  = regexp.MustCompile(`^(-?\d+) -> (-?\d+) \[label="(\w+)"`)
	unescape = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`)
)

func readGraph(path string) (Graph, error) {
	dot, err := os.ReadFile(path)
	if err != nil {
		return Graph{}, err
	}
	g := Graph{States: map[string]Record{}}
	for line := range strings.SplitSeq(string(dot), "\n") {
		if m := dotEdge.FindStringSubmatch(line); m != nil {
			g.Edges = append(g.Edges, Edge{m[1], m[3], m[2]})
		} else if id, label, ok := strings.Cut(line, ` [label="`); ok {
			label = label[:max(0, strings.LastIndex(label, `"`))]
			if g.States[id], err = parseState(unescape.Replace(label)); err != nil {
				return Graph{}, fmt.Errorf("read TLC's state %s: %w", id, err)
			}
		}
	}
	return g, nil
}
