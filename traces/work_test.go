package traces_test

import (
	"strings"
	"testing"

	"github.com/braid/braid/traces"
)

func TestStepsThatTheirModeCannotRun(t *testing.T) {
	for _, c := range []struct{ mode, step, want string }{
		{"steps", `{"do":"settle"}`, `needs "mode":"work"`},
		{"work", `{"do":"claim","queue":"q"}`, `"do" is "claim"`},
		{"work", `{"do":"start","client":1}`, `start needs "worker"`},
		{"work", `{"do":"start","client":1,"worker":{"queues":{"q":1},"lease_millis":30000}}`, `"lease_millis" is 30000`},
		{"work", `{"do":"lose","client":1,"of":"rescue"}`, `"of" is "rescue"`},
		{"work", `{"do":"tune","queue":"q","rate":1}`, `"burst" is 0`},
		{"work", `{"do":"enqueue","queue":"q","jobs":[{"job":1,"acts":"hold sulk"}]}`, `"acts" is "sulk"`},
		{"work", `{"do":"enqueue","queue":"q","tx":"a","jobs":[{"job":1}]}`, `takes no "unique", "bytes", "tx" or "sql"`},
	} {
		_, err := traces.Read(strings.NewReader(`{"braid_trace":1,"mode":"` + c.mode + "\"}\n" + c.step + "\n" + `{"end":true}`))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: want an error with %q, got %v", c.step, c.want, err)
		}
	}
}
