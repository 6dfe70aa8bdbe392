package harness_test

import (
	"strings"
	"testing"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/traces"
)

const lawful = `{"braid_trace":1}
{"do":"enqueue","queue":"q","jobs":[{"job":1}]}
{"do":"claim","queue":"q"}
{"op":"enqueue","step":1,"call":1,"return":2,"queue":"q","jobs":[{"job":1,"id":100}]}
{"op":"observe","step":1,"call":3,"return":4,"jobs":[{"job":1,"queue":"q","state":"ready"}],"lanes":[{"queue":"q","priority":2,"shard":0,"next_seq":2,"claim_seq":1}]}
{"op":"claim","step":2,"call":5,"return":6,"queue":"q","jobs":[{"job":1,"lane_seq":1,"attempt":1}]}
{"op":"observe","step":2,"call":7,"return":8,"jobs":[{"job":1,"queue":"q","attempt":1,"state":"running"}],"lanes":[{"queue":"q","priority":2,"shard":0,"next_seq":2,"claim_seq":2}]}
{"op":"complete","call":9,"return":10,"jobs":[{"job":1,"attempt":1}]}
{"op":"drain","call":11,"return":12}
{"end":true}`

// Each of these histories is linearizable, so only the model can object.
func TestTheModelObjectsToEachKindOfDifference(t *testing.T) {
	for _, c := range []departure{
		{},
		{`"lane_seq":1`, `"lane_seq":5`, "at step 2 (claim) the engine answered", "LaneFIFO"},
		{`"state":"running"`, `"state":"ready"`, "at step 2 (claim) the engine shows job 1 (ready", "OneOutcome"},
		{`,"queue":"q","state":"ready"`, ``, "at step 1 (enqueue) the engine has lost", "NoLoss"},
		{`"claim_seq":2`, `"claim_seq":1`, "claim_seq 1 in the engine", "LaneFIFO"},
		{`{"op":"claim","step":2,`, `{"op":"claim","step":2,"call":5,"return":5,"queue":"q"}` + "\n" + `{"op":"claim",`, "[claim \"q\": nothing]", "Drains"},
	} {
		c.check(t, lawful)
	}
}

// A departure is an edit to a lawful history, what the model says of it, and what that endangers.
type departure struct{ right, wrong, want, endangers string }

func (d departure) check(t *testing.T, history string) {
	t.Helper()
	run := judge(t, strings.Replace(history, d.right, d.wrong, 1))
	if d.want == "" && (!run.OK() || run.Followed != len(run.Plan)) {
		t.Errorf("%d steps agree: %s%q", run.Followed, run.Story(), run.Unchecked)
	}
	if story := run.Story(); d.want != "" && (!strings.Contains(story, d.want) || !strings.Contains(story, "would see this break "+d.endangers)) {
		t.Errorf("with %s: got %q, want %q and %s", d.wrong, story, d.want, d.endangers)
	}
}

func judge(t *testing.T, text string) *harness.Run {
	t.Helper()
	trace, err := traces.Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	run, err := harness.Judge(trace)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// Two duplicates wait for a transaction that rolls back. The earlier wins, which the model tries last.
const waits = `{"braid_trace":1}
{"do":"enqueue","tx":"t","queue":"q","jobs":[{"job":1,"unique":"u"}]}
{"do":"enqueue","queue":"q","jobs":[{"job":2,"unique":"u"}]}
{"do":"enqueue","queue":"q","jobs":[{"job":3,"unique":"u"}]}
{"do":"rollback","tx":"t"}
{"do":"claim","queue":"q"}
{"op":"stage","step":1,"call":1,"return":2,"queue":"q","jobs":[{"job":1,"id":100,"unique":true}]}
{"op":"note","step":2,"until":4,"call":4,"return":12}
{"op":"note","step":3,"until":4,"call":6,"return":13}
{"op":"enqueue","step":4,"call":7,"return":8,"result":"aborted","jobs":[{"job":1,"id":100,"queue":"q","unique":true}]}
{"op":"enqueue","step":2,"call":3,"return":10,"queue":"q","jobs":[{"job":2,"id":200,"unique":true}]}
{"op":"enqueue","step":3,"call":5,"return":11,"queue":"q","jobs":[{"job":3,"unique":true,"refused":true}]}
{"op":"observe","step":4,"call":14,"return":15,"jobs":[{"job":2,"queue":"q","state":"ready"}],"lanes":[{"queue":"q","priority":2,"shard":0,"next_seq":2,"claim_seq":1}]}
{"op":"claim","step":5,"call":16,"return":17,"queue":"q","jobs":[{"job":2,"lane_seq":1,"attempt":1}]}
{"op":"observe","step":5,"call":18,"return":19,"jobs":[{"job":2,"queue":"q","attempt":1,"state":"running"}],"lanes":[{"queue":"q","priority":2,"shard":0,"next_seq":2,"claim_seq":2}]}
{"op":"complete","call":20,"return":21,"jobs":[{"job":2,"attempt":1}]}
{"op":"drain","call":22,"return":23}
{"end":true}`

func TestTheModelIsComparedThroughLockWaits(t *testing.T) {
	for _, c := range []departure{
		{},
		{`"lane_seq":1`, `"lane_seq":5`, "at step 5 (claim) the engine answered", "LaneFIFO"},
		{`{"job":3,"unique":true,"refused":true}`, `{"job":3,"id":300,"unique":true}`, "(enqueue) the engine answered", "a job's uniqueness"},
		{`"step":2,"until":4`, `"step":2,"until":3`, "at step 2 (enqueue) the engine went ahead", "a job's uniqueness"},
		{`{"op":"claim","step":5`, `{"op":"note","step":5,"until":6}` + "\n" + `{"op":"claim","step":5`, "at step 5 (claim) the engine was waiting", "NoDeadlock"},
	} {
		c.check(t, waits)
	}
}

func TestAVerdictSaysWhereTheModelWasLeft(t *testing.T) {
	run := judge(t, strings.ReplaceAll(waits, `"until":4,`, ""))
	if got := strings.Join(run.Unchecked, "; "); !run.OK() || run.Followed != 1 || !strings.Contains(got, "from step 2 (enqueue) on") {
		t.Errorf("%d steps agree, and it left %q: %s", run.Followed, got, run.Story())
	}
}

// On schema 1, reserve took a place, and a rollback left it as a gap.
const gapOfSchema1 = `{"braid_trace":1}
{"do":"enqueue","tx":"t","queue":"q","jobs":[{"job":1}]}
{"do":"reserve","tx":"t"}
{"do":"rollback","tx":"t"}
{"do":"enqueue","queue":"q","jobs":[{"job":2}]}
{"op":"stage","step":1,"call":1,"return":2,"queue":"q","jobs":[{"job":1,"id":100}]}
{"op":"enqueue","step":3,"call":3,"return":5,"result":"aborted","jobs":[{"job":1,"id":100,"queue":"q"}]}
{"op":"enqueue","step":4,"call":6,"return":7,"queue":"q","jobs":[{"job":2,"id":200}]}
{"op":"observe","step":4,"call":8,"return":9,"jobs":[{"job":2,"queue":"q","state":"ready"}],"lanes":[{"queue":"q","priority":2,"shard":0,"next_seq":3,"claim_seq":2}]}
{"op":"claim","call":10,"return":11,"queue":"q","jobs":[{"job":2,"lane_seq":2,"attempt":1}]}
{"op":"complete","call":12,"return":13,"jobs":[{"job":2,"attempt":1}]}
{"op":"drain","call":14,"return":15}
{"end":true}`

func TestAGapIsLawfulOnlyInAHistoryOfSchema1(t *testing.T) {
	today := strings.Replace(gapOfSchema1, `{"end"`, `{"op":"reserve","step":2,"call":3,"return":4}`+"\n"+`{"end"`, 1)
	for text, lawful := range map[string]bool{gapOfSchema1: true, today: false} {
		if run := judge(t, text); run.OK() != lawful {
			t.Errorf("want lawful=%t, got %q", lawful, run.Story())
		}
	}
}

// A history that has details is held to them.
func TestTheModelObjectsToAWrongDetail(t *testing.T) {
	const (
		options = "key , priority 2, max_attempts 25, timeout 0s"
		stored  = `","detail":"` + options + `, lane_seq 1; times: enqueued 0s, ready 0s"`
	)
	detailed := strings.NewReplacer(`"state":"ready"`, `"state":"ready`+stored, `"state":"running"`, `"state":"running`+stored,
		`"lane_seq":1,`, `"lane_seq":1,"detail":"`+options+`, resumed ",`).Replace(lawful)
	for _, c := range []departure{
		{},
		{"ready 0s", "ready 1s", "at step 1 (enqueue) the engine shows job 1", "what is shown of a job"},
		{"timeout 0s, resumed", "timeout 9s, resumed", "at step 2 (claim) the engine answered", "what is shown of a job"},
	} {
		c.check(t, detailed)
	}
}
