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
	for _, c := range []struct{ right, wrong, want string }{
		{"", "", ""},
		{`"lane_seq":1`, `"lane_seq":5`, "at step 2 (claim) the engine answered"},
		{`"state":"running"`, `"state":"ready"`, "at step 2 (claim) the engine shows job 1 (ready"},
		{`,"queue":"q","state":"ready"`, ``, "at step 1 (enqueue) the engine has lost"},
		{`"claim_seq":2`, `"claim_seq":1`, "claim_seq 1 in the engine"},
	} {
		trace, err := traces.Read(strings.NewReader(strings.Replace(lawful, c.right, c.wrong, 1)))
		if err != nil {
			t.Fatal(err)
		}
		run, err := harness.Judge(trace)
		if err != nil {
			t.Fatal(err)
		}
		if run.OK() != (c.want == "") || !strings.Contains(run.Story(), c.want) {
			t.Errorf("with %s: got %q, want %q", c.wrong, run.Story(), c.want)
		}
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
		trace, err := traces.Read(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		run, err := harness.Judge(trace)
		if err != nil {
			t.Fatal(err)
		}
		if run.OK() != lawful {
			t.Errorf("want lawful=%t, got %q", lawful, run.Story())
		}
	}
}
