package traces_test

import (
	"strings"
	"testing"

	"github.com/braid/braid/traces"
)

func TestBadLimitsAreRefusedWithTheirRange(t *testing.T) {
	for line, want := range map[string]string{
		`{"do":"set_limits"}`: `needs "queue"`,
		`{"do":"set_queue","queue":"q","limits":{"fair":true}}`:                    `only set_limits takes "limits"`,
		`{"op":"set_limits","queue":"q","limits":{"max_running":-1}}`:              `"max_running" is -1; it must be from 0 to 1000000`,
		`{"do":"set_limits","queue":"q","limits":{"max_running_per_key":1000001}}`: `"max_running_per_key" is 1000001`,
		`{"do":"set_limits","queue":"q","limits":{"key_rate":-0.5}}`:               `"key_rate" is -0.5; it must be from 0 to 1000000`,
		`{"do":"set_limits","queue":"q","limits":{"key_burst":-1}}`:                `"key_burst" is -1`,
		`{"do":"set_limits","queue":"q","limits":{"fairness":true}}`:               `unknown field "fairness"`,
	} {
		_, err := traces.Read(strings.NewReader(`{"braid_trace":1}` + "\n" + line + "\n" + `{"end":true}`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", line, want, err)
		}
	}
}
