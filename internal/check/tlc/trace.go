package tlc

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Step is an action and the state that it led to.
type Step struct {
	Action string
	State  Record
}

// Trace is a counterexample. Its first step is the initial state.
type Trace struct {
	Steps      []Step
	Endless    bool // it violates a temporal property
	Loop       int  // the step, from 1, that an endless trace returns to; 0 if it stops
	LoopAction string
}

// String shows each step with only the variables that it changed.
func (t Trace) String() string {
	var b strings.Builder
	var before Record
	for i, step := range t.Steps {
		fmt.Fprintf(&b, "%d. %s\n", i+1, step.Action)
		for _, name := range slices.Sorted(maps.Keys(step.State)) {
			if now := Format(step.State[name]); before == nil || now != Format(before[name]) {
				fmt.Fprintf(&b, "     %s = %s\n", name, now)
			}
		}
		before = step.State
	}
	if t.Loop > 0 {
		fmt.Fprintf(&b, "%s leads back to %d, for ever.\n", t.LoopAction, t.Loop)
	} else if t.Endless {
		b.WriteString("Nothing more has to happen.\n")
	}
	return b.String()
}
