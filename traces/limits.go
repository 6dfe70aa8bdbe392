package traces

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
)

// SetLimits replaces all of a queue's [Limits]. It appears in plans and histories, of every mode.
const SetLimits Action = "set_limits"

// Limits say how a queue's keys share it. Zero is no limit.
type Limits struct {
	MaxRunning       int `json:"max_running,omitempty"`
	MaxRunningPerKey int `json:"max_running_per_key,omitempty"`
	// KeyRate is in jobs a second for each key. A KeyBurst of 0 is a tenth of a second's worth.
	KeyRate  float64 `json:"key_rate,omitempty"`
	KeyBurst int     `json:"key_burst,omitempty"`
	Fair     bool    `json:"fair,omitempty"`
}

const maxLimit = 1_000_000

// String lists those that are set.
func (l Limits) String() string {
	var facts []string
	note := func(set bool, name string, value any) {
		if set {
			facts = append(facts, fmt.Sprint(name, "=", value))
		}
	}
	note(l.MaxRunning != 0, "max_running", l.MaxRunning)
	note(l.MaxRunningPerKey != 0, "max_running_per_key", l.MaxRunningPerKey)
	note(l.KeyRate != 0, "key_rate", l.KeyRate)
	note(l.KeyBurst != 0, "key_burst", l.KeyBurst)
	note(l.Fair, "fair", l.Fair)
	return cmp.Or(strings.Join(facts, " "), "to none")
}

// Burst returns how many jobs a key may start at once under its rate.
func (l Limits) Burst() float64 { return cmp.Or(float64(l.KeyBurst), math.Ceil(l.KeyRate/10)) }

func (l Limits) validate(action Action) error {
	switch {
	case action != SetLimits && l != Limits{}:
		return errors.New(`only set_limits takes "limits"`)
	case l.KeyRate < 0 || l.KeyRate > maxLimit:
		return fmt.Errorf(`"key_rate" is %g; it must be from 0 to %d`, l.KeyRate, maxLimit)
	}
	return cmp.Or(
		within("max_running", l.MaxRunning, 0, maxLimit),
		within("max_running_per_key", l.MaxRunningPerKey, 0, maxLimit),
		within("key_burst", l.KeyBurst, 0, maxLimit),
	)
}
