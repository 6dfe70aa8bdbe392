package proptest_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/check/mutants"
	"github.com/braid/braid/linearizability"
	"github.com/braid/braid/traces"
)

// explained searches one plan on an engine whose stamps run backwards while a condition holds.
// It returns what the search says, and the trace that it names.
func explained(t *testing.T, while string, mode traces.Mode, plan ...traces.Step) (*searcher, string, *traces.Trace) {
	t.Helper()
	s := &searcher{harness: open(t), dir: t.TempDir(), shrinkFor: time.Minute, reach: reach{}}
	if _, err := s.harness.Pool().Exec(t.Context(), "CREATE SEQUENCE harness.stamps_drawn"); err != nil {
		t.Fatal(err)
	}
	const stamp = "nextval('braid.stamps')"
	fault := mutants.Fault{Name: "stamps-run-backwards", Edits: []mutants.Edit{
		{Function: "stamp", Old: stamp, New: "CASE WHEN " + while + " THEN 10 - " + stamp + " ELSE 10 + " + stamp + " END"},
	}}
	if _, err := fault.Plant(t.Context(), s.harness.Pool()); err != nil {
		t.Fatal(err)
	}
	text := s.run(t, []*traces.Trace{{Header: traces.Header{Mode: mode}, Plan: plan}})
	command := regexp.MustCompile(`\tgo run ./cmd/braid replay (.+)\n$`).FindStringSubmatch(text)
	if command == nil {
		t.Fatalf("no command ends:\n%s", text)
	}
	saved, err := traces.ReadFile(command[1])
	if err != nil {
		t.Fatal(err)
	}
	return s, text, saved
}

func enqueueOf(job int64) traces.Step {
	return traces.Step{Do: traces.Enqueue, Queue: "q", Jobs: []traces.NewJob{{Job: job}}}
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

// Two of five steps matter to a fault. Its report has just those, the story, and a plan that fails again.
func TestAFailureExplainsItself(t *testing.T) {
	tick := traces.Step{Do: traces.Tick, Seconds: 1}
	s, text, saved := explained(t, "true", traces.Steps, tick, enqueueOf(1), traces.Step{Do: traces.Rescue}, enqueueOf(2), tick)
	wantInOrder(t, text, "shrunk from 5 steps",
		`step 1: {"do":"enqueue","queue":"q","jobs":[{"job":1}]}`, `step 2: {"do":"enqueue","queue":"q","jobs":[{"job":2}]}`+"\n\n",
		"LaneFIFO is violated", "step 1, client 0", "Repeat it with")
	if run, err := s.harness.Run(t.Context(), saved); err != nil || run.Counts[linearizability.LaneFIFO] == 0 {
		t.Errorf("the saved plan does not fail again: %v", err)
	}
}

// A fault strikes in one race and never again. The report still tells the violation, and its history is kept.
func TestARaceThatDoesNotRepeatIsAViolation(t *testing.T) {
	_, text, saved := explained(t, "nextval('harness.stamps_drawn') <= 2", traces.Race, enqueueOf(1), enqueueOf(2))
	wantInOrder(t, text, "step 1: ", "step 2: ", "LaneFIFO is violated", "did not happen again", "go run ./cmd/braid check ")
	if run, err := harness.Judge(saved); err != nil || run.Counts[linearizability.LaneFIFO] == 0 {
		t.Errorf("the saved history shows no violation: %v", err)
	}
}
