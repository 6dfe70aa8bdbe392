package linearizability_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/braid/braid/linearizability"
	"github.com/braid/braid/traces"
)

// A script writes a history of queue "q", one call after another.
type script struct {
	traces.Trace
	clock  int64
	claims map[int64]int
}

func (s *script) add(op traces.Op) *traces.Op {
	s.clock += 2
	op.Call, op.Return = s.clock-1, s.clock
	s.History = append(s.History, op)
	return &s.History[len(s.History)-1]
}

// overlap makes the last two calls overlap.
func (s *script) overlap() { s.History[len(s.History)-2].Return = s.clock }

// run takes words such as "claim:1,2". A job's key is the letter of its hundred, up to c; those below 100 have none, and each from 10000 has its own.
// "complete?" has an unknown result, and "stale" is a refused completion of the first attempt.
func (s *script) run(t *testing.T, text string) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		name, list, _ := strings.Cut(word, ":")
		name, unknown := strings.CutSuffix(name, "?")
		op, numbers := traces.Op{Op: traces.Action(name), Queue: "q"}, numbersIn(t, list)
		if unknown {
			op.Result = traces.Unknown
		}
		switch name {
		case "|":
			s.overlap()
			continue
		case "partial":
			s.Partial = true
			continue
		case "max":
			op.Op, op.Limits.MaxRunning, numbers = traces.SetLimits, int(numbers[0]), nil
		case "perkey":
			op.Op, op.Limits.MaxRunningPerKey, numbers = traces.SetLimits, int(numbers[0]), nil
		case "fair":
			op.Op, op.Limits, numbers = traces.SetLimits, traces.Limits{Fair: true, MaxRunningPerKey: int(append(numbers, 0)[0])}, nil
		case "elsewhere":
			op.Op, op.Queue, op.Limits = traces.SetLimits, "r", traces.Limits{MaxRunning: 1, MaxRunningPerKey: 1, Fair: true}
		case "rate":
			op.Op, op.Limits = traces.SetLimits, traces.Limits{Fair: true, KeyRate: 1}
		case "strict", "plain":
			op.Op, op.Strict = traces.SetQueue, name == "strict"
		case "fail":
			op.As = traces.AsRetry
		}
		for _, n := range numbers {
			op.Jobs = append(op.Jobs, s.part(&op, name, n))
		}
		s.add(op)
	}
}

func (s *script) part(op *traces.Op, word string, n int64) traces.Job {
	j := traces.Job{Job: n, Attempt: s.claims[n]}
	switch word {
	case "enqueue", "urgent", "unique":
		op.Op, j.Key, j.Unique = traces.Enqueue, fmt.Sprint("k", n), word == "unique"
		if n < 10000 {
			j.Key = []string{"", "a", "b", "c"}[min(n/100, 3)]
		}
		if word == "urgent" {
			j.Priority = 1
		}
	case "claim":
		s.claims[n]++
		j.Attempt++
	case "stale":
		op.Op, j.Attempt, j.Refused = traces.Complete, 1, true
	}
	return j
}

// numbersIn reads a list such as "1,5-7".
func numbersIn(t *testing.T, list string) (numbers []int64) {
	t.Helper()
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		from, errFrom := strconv.ParseInt(first, 10, 64)
		to, errTo := strconv.ParseInt(last, 10, 64)
		if err := cmp.Or(errFrom, errTo); err != nil {
			t.Fatal(err)
		}
		for n := from; n <= to; n++ {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// scripted judges a script, after which every job that is left is cancelled.
func scripted(t *testing.T, text string) *linearizability.Report {
	t.Helper()
	s := &script{claims: map[int64]int{}}
	s.run(t, text)
	end := traces.Op{Op: traces.Cancel, Result: traces.Unknown}
	for _, op := range s.History {
		for _, j := range op.Jobs {
			if op.Op == traces.Enqueue {
				end.Jobs = append(end.Jobs, traces.Job{Job: j.Job})
			}
		}
	}
	s.add(end)
	s.add(traces.Op{Op: traces.Drain})
	return check(t, &s.Trace)
}

// holdTo requires each script to break the guarantee in the given words, or with none to pass.
func holdTo(t *testing.T, guarantee string, cases []struct{ name, script, says string }) {
	t.Helper()
	for _, c := range cases {
		got := scripted(t, c.script).Violations
		if c.says == "" && len(got) > 0 || c.says != "" && (len(got) != 1 || got[0].Guarantee != guarantee || !strings.Contains(got[0].Summary, c.says)) {
			t.Errorf("%s: want %q, got %v", c.name, c.says, got)
		}
	}
}

func TestWithinLimit(t *testing.T) {
	const two, three = `queue "q" had 2 jobs running`, `queue "q" had 3 jobs running once job 3 was claimed, and its limit was 2`
	holdTo(t, linearizability.WithinLimit, []struct{ name, script, says string }{
		{"at the limit", "max:2 enqueue:1-3 claim:1,2 complete:1 claim:3", ""},
		{"over it in one claim", "max:2 enqueue:1-3 claim:1-3", three},
		{"over it in claims that overlap", "max:2 enqueue:1-3 claim:1 claim:2 claim:3 |", three},
		{"over it after many have ended", "max:1 enqueue:1-5 claim:1 complete:1 claim:2 complete:2 claim:3 complete:3 claim:4 claim:5", two},
		{"a completion that overlaps the claim", "max:1 enqueue:1,2 claim:1 claim:2 complete:1 |", ""},
		{"a completion after it", "max:1 enqueue:1,2 claim:1 claim:2 complete:1", two},
		{"a retry frees its place", "max:1 enqueue:1,2 claim:1 fail:1 claim:2", ""},
		{"a rescue does", "max:1 enqueue:1,2 claim:1 rescue:1 claim:2", ""},
		{"a cancel does", "max:1 enqueue:1,2 claim:1 cancel:1 claim:2", ""},
		{"a completion whose answer was lost may", "max:1 enqueue:1,2 claim:1 complete?:1 claim:2", ""},
		{"but did not if the lease was extended later", "max:1 enqueue:1,2 claim:1 complete?:1 claim:2 extend:1", two},
		{"a stale worker frees nothing", "max:1 enqueue:1,2 claim:1 rescue:1 claim:1 stale:1 claim:2", two},
		{"a rescue that went unrecorded may have", "partial max:1 enqueue:1,2 claim:1 claim:2 complete:2", ""},
		{"but not of a lease that went on to decide", "partial max:1 enqueue:1,2 claim:1 claim:2 complete:2 complete:1", two},

		{"a lowering ends no lease", "max:3 enqueue:1-3 claim:1-3 max:1 complete:1,2,3", ""},
		{"and lets none begin", "max:3 enqueue:1-3 claim:1,2 max:1 complete:1 claim:3", two},
		{"leases from before any limit count", "enqueue:1-3 claim:1,2 max:2 claim:3", three},
		{"a claim that overlaps a lowering", "max:2 enqueue:1,2 claim:1 max:1 claim:2 |", ""},
		{"keeps to the looser limit", "max:2 enqueue:1-3 claim:1,2 max:1 claim:3 |", three},
		{"a claim that overlaps a raising", "max:1 enqueue:1,2 claim:1 claim:2 max:2 |", ""},
		{"a lifting whose answer was lost", "max:1 enqueue:1,2 claim:1 max?:0 claim:2", ""},
		{"another queue's limit", "max:2 elsewhere enqueue:101,102 claim:101,102", ""},

		{"keys are counted apart", "perkey:1 enqueue:101,201 claim:101,201", ""},
		{"jobs with no key have no limit", "perkey:1 enqueue:1,2 claim:1,2", ""},
		{"a key over its limit", "perkey:1 enqueue:101,201,102 claim:101,201 claim:102", `key "a" of queue "q" had 2 jobs running`},
		{"whatever the priorities", "perkey:1 enqueue:101 claim:101 urgent:102 claim:102", `key "a"`},
	})
}

// Of two claims that overlap, the one that returns last may have been first, and the other have met a higher limit.
func TestTheLastClaimToReturnNeedNotBeTheLastTaken(t *testing.T) {
	one := func(n int64) []traces.Job { return []traces.Job{{Job: n, Attempt: 1}} }
	set := func(call, ret int64, most int) traces.Op {
		return traces.Op{Op: traces.SetLimits, Call: call, Return: ret, Queue: "q", Limits: traces.Limits{MaxRunning: most}}
	}
	for slowReturn, want := range map[int64]int{7: 1, 8: 0} {
		report := check(t, &traces.Trace{History: []traces.Op{
			{Op: traces.Enqueue, Call: 1, Return: 1, Queue: "q", Jobs: []traces.Job{{Job: 1}, {Job: 2}}},
			set(2, 3, 2),
			{Op: traces.Claim, Call: 4, Return: slowReturn, Queue: "q", Jobs: one(1)},
			set(5, 6, 1),
			{Op: traces.Claim, Call: 8, Return: 9, Queue: "q", Jobs: one(2)},
			{Op: traces.Complete, Call: 10, Return: 11, Jobs: slices.Concat(one(1), one(2))},
			{Op: traces.Drain, Call: 12, Return: 13},
		}})
		if report.Counts[linearizability.WithinLimit] != want {
			t.Errorf("with a return at %d: %v", slowReturn, report.Violations)
		}
		if got := strings.Join(report.Unchecked, ";"); !strings.Contains(got, "WithinLimit, beyond the looser limit") {
			t.Errorf("left open %q", got)
		}
	}
}

func TestEachKeyKeepsToItsRate(t *testing.T) {
	const history = `{"braid_trace":1,"mode":"work"}
{"op":"set_limits","call":1,"return":2,"queue":"q","limits":{"key_rate":4}}
{"op":"enqueue","call":3,"return":4,"queue":"q","jobs":[{"job":1,"key":"a"},{"job":2,"key":"b"},{"job":3,"key":"a"},{"job":4,"key":"a"}]}
{"op":"start","client":1,"call":5,"return":6,"worker":{"queues":{"q":9},"lease_millis":2000}}
{"op":"claim","client":1,"call":7,"return":8,"queue":"q","jobs":[{"job":1,"attempt":1,"lease":1},{"job":2,"attempt":1,"lease":1}]}
{"op":"claim","client":1,"call":9,"return":10,"at":1000,"queue":"q","jobs":[{"job":3,"attempt":1,"lease":1}]}
{"op":"claim","client":1,"call":11,"return":12,"at":1250,"queue":"q","jobs":[{"job":4,"attempt":1,"lease":1}]}
{"op":"cancel","call":13,"return":14,"jobs":[{"job":1},{"job":2},{"job":3},{"job":4}]}
{"op":"drain","call":15,"return":16}
{"end":true}`
	for _, c := range []struct {
		edits []string
		says  string
	}{
		{nil, ""},
		{[]string{"1250", "1249"}, `key "a" of queue "q" started more jobs in 249 ms`},
		{[]string{"1250", "1000", `"key_rate":4`, `"key_rate":4,"key_burst":2`}, ""},
		{[]string{"1250", "1249", `"return":2,`, `"return":9,`}, ""},
		{[]string{`"key":"b"`, `"key":"a"`}, "in 0 ms"},
		{[]string{`"key":"b"`, `"key":""`, `"key":"a"`, `"key":""`}, ""},
	} {
		got := judgeText(t, strings.NewReplacer(c.edits...).Replace(history)).Violations
		if c.says == "" && len(got) > 0 || c.says != "" && (len(got) != 1 || got[0].Endangers != linearizability.RateLimit || !strings.Contains(got[0].Summary, c.says)) {
			t.Errorf("with %q, want %q, got %v", c.edits, c.says, got)
		}
	}
}
