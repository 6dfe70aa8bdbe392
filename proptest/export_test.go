package proptest

import (
	"pgregory.net/rapid"

	"github.com/braid/braid/traces"
)

// LongRaces are the soak's.
var LongRaces = Batch{"races", 2, 1, func(t *rapid.T, _ int) *traces.Trace { return racePlans(longRace).Draw(t, "plan") }}
