package model

import (
	"errors"
	"fmt"
	"slices"
)

// Check returns an error that names each guarantee that the state violates. No
// sequence of steps should reach such a state.
func (s State) Check() error {
	var violations []error
	for _, j := range s.Jobs() {
		for _, g := range []struct {
			name  string
			holds func(Job) bool
		}{
			{"NoLoss", s.noLoss},
			{"SafePrune", s.safePrune},
			{"OneOutcome", s.oneOutcome},
			{"LaneFIFO", s.laneFIFO},
			{"KeyOrder", s.keyOrder},
			{"StrictKeys", s.strictKeys},
			{"Drains", s.drains},
		} {
			if !g.holds(j) {
				violations = append(violations, fmt.Errorf("%s: job %d, which is %s", g.name, j.ID, j.State))
			}
		}
	}
	return errors.Join(violations...)
}

// live returns a job's entries that have no outcome.
func (s State) live(j Job) []Entry {
	return slices.DeleteFunc(slices.Concat(s.entries, s.arrivals), func(e Entry) bool { return e.Job != j.ID || e.Ended })
}

func (j Job) inLane() bool { return j.State == Ready || j.State == Running }

// A blocked job is in a line that some job's end will move.
func (s State) noLoss(j Job) bool {
	holder, held := s.holders[j.queueKey()]
	inLine := slices.Contains(s.line, j.ID) && held && holder != j.ID
	if s.holds(j) && (j.State == Completed || j.State == Cancelled) {
		return slices.Contains(s.releases, j.ID)
	}
	return inLine == (j.State == Blocked)
}

// A job that is ready or running still has its entry.
func (s State) safePrune(j Job) bool { return !j.inLane() || len(s.live(j)) > 0 }

// A job has one live entry at most, and it is claimed just when the job is running.
func (s State) oneOutcome(j Job) bool {
	live := s.live(j)
	return len(live) == 0 || len(live) == 1 && j.inLane() && live[0].Claimed == (j.State == Running)
}

// The cursor has passed no unclaimed entry, and none that entered after it is placed ahead of it.
func (s State) laneFIFO(j Job) bool {
	return !slices.ContainsFunc(s.live(j), func(e Entry) bool {
		placed := e.Seq != 0
		return placed && !e.Claimed && e.Seq <= s.Cursor(e.Lane) || slices.ContainsFunc(s.entries, func(o Entry) bool {
			return o.Lane == e.Lane && e.entered.before(o.entered) && (!placed || o.Seq < e.Seq)
		})
	})
}

// No later job of its key was claimed while this one still waits for its first claim.
func (s State) keyOrder(j Job) bool {
	if j.Key == "" || j.claimed || j.State != Ready && j.State != Blocked {
		return true
	}
	for _, o := range s.jobs {
		if o.claimed && o.queueKey() == j.queueKey() && o.Priority == j.Priority && j.entered.before(o.entered) {
			return false
		}
	}
	return true
}

// A job that was admitted holds its key for as long as it is under way.
func (s State) strictKeys(j Job) bool {
	underWay := j.State != Completed && j.State != Cancelled && j.State != Dead
	return !j.admitted || !underWay || s.holds(j)
}

// While a job is ready, the barrier leaves some lane of its queue open, or it is yet to be placed.
func (s State) drains(j Job) bool {
	return j.State != Ready || s.unplaced(j.ID) || slices.ContainsFunc(s.entries, func(e Entry) bool {
		return e.Queue == j.Queue && s.claimable(e.Lane)
	})
}
