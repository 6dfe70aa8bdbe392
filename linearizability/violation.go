package linearizability

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/braid/braid/traces"
)

// The guarantees that a history can be seen to break.
const (
	NoLoss     = "NoLoss"
	LaneFIFO   = "LaneFIFO"
	KeyOrder   = "KeyOrder"
	StrictKeys = "StrictKeys"
	OneOutcome = "OneOutcome"
	Drains     = "Drains"
	NoDeadlock = "NoDeadlock"

	WithinLimit = "WithinLimit"
	FairKeys    = "FairKeys"

	// Pause is a feature, whose failure counts under Conformance.
	Pause = "Pause"
	// Conformance is not a guarantee of its own: it stands for any other
	// way in which an engine departs from the model.
	Conformance = "Conformance"
)

// operationsTold bounds the operations that one story quotes.
const operationsTold = 20

// A Violation is a short story of how a guarantee was broken.
type Violation struct {
	// Guarantee is its name, such as [LaneFIFO].
	Guarantee string
	// Endangers is what a user would see broken by a violation of [Conformance], if that is
	// known: a guarantee, or else a feature, such as [Pause].
	Endangers string
	// Summary says what happened, in one clause.
	Summary string
	// Jobs holds the numbers that the trace gives the jobs involved.
	Jobs []int64
	// Ops indexes the history, in the order of the calls.
	Ops []int

	quotes   []string
	timeline timeline
}

// String tells the story: a line that names the guarantee, then the operations.
func (v Violation) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s is violated: %s.\n", v.Guarantee, v.Summary)
	quotes := v.quotes
	if extra := len(quotes) - operationsTold; extra > 0 {
		fmt.Fprintf(&b, "  (%d earlier operations)\n", extra)
		quotes = quotes[extra:]
	}
	for _, quote := range quotes {
		fmt.Fprintf(&b, "  %s\n", quote)
	}
	if v.Endangers != "" {
		fmt.Fprintf(&b, "  A user would see this break %s.\n", v.Endangers)
	}
	return b.String()
}

// NewViolation makes a violation of something that another judge found in a history,
// quoting the operations at the given indexes.
func NewViolation(history []traces.Op, guarantee, summary string, ops ...int) Violation {
	v := Violation{Guarantee: guarantee, Summary: summary, Ops: ops, timeline: plainTimeline(history, ops...)}
	for _, i := range ops {
		v.quotes = append(v.quotes, quote(history, i, history[i].Jobs))
	}
	return v
}

func (c *checker) violation(summary string, t timeline, parts ...part) Violation {
	parts = slices.Clone(parts)
	slices.SortFunc(parts, func(a, b part) int {
		return cmp.Or(cmp.Compare(c.op(a).Call, c.op(b).Call), cmp.Compare(a.op, b.op), cmp.Compare(a.at, b.at))
	})
	v := Violation{Summary: summary, timeline: t}
	var jobs []traces.Job
	parts = slices.Compact(parts)
	for i, p := range parts {
		v.Jobs = append(v.Jobs, p.job)
		if p.at >= 0 {
			jobs = append(jobs, c.job(p))
		}
		if i+1 == len(parts) || parts[i+1].op != p.op {
			v.Ops, v.quotes, jobs = append(v.Ops, int(p.op)), append(v.quotes, quote(c.ops, int(p.op), jobs)), nil
		}
	}
	slices.Sort(v.Jobs)
	v.Jobs = slices.Compact(v.Jobs)
	return v
}

func (c *checker) describe(p part) string {
	if p.at < 0 {
		return fmt.Sprintf("drain: no job %d", p.job)
	}
	return c.op(p).Describe([]traces.Job{c.job(p)})
}

func quote(history []traces.Op, i int, jobs []traces.Job) string {
	op := history[i]
	when := fmt.Sprintf("%d..%d", op.Call, op.Return)
	if op.Result == traces.Unknown {
		when = fmt.Sprintf("%d..", op.Call)
	}
	who := fmt.Sprint("client ", op.Client)
	if op.Step > 0 {
		who = fmt.Sprintf("step %d, %s", op.Step, who)
	}
	return fmt.Sprintf("%s, %s, at %s: %s", where(history, i), who, when, op.Describe(jobs))
}

func where(history []traces.Op, i int) string {
	if line := history[i].Line; line > 0 {
		return fmt.Sprintf("line %d", line)
	}
	return fmt.Sprintf("operation %d", i+1)
}

func jobList(events []event) string {
	const shown = 8
	if len(events) == 0 {
		return "nothing"
	}
	var numbers []string
	for _, e := range events[:min(len(events), shown)] {
		numbers = append(numbers, fmt.Sprint(e.part.job))
	}
	if len(events) > shown {
		return fmt.Sprintf("jobs %s and %d more", strings.Join(numbers, ", "), len(events)-shown)
	}
	if len(events) > 1 {
		return "jobs " + strings.Join(numbers, ", ")
	}
	return "job " + numbers[0]
}
