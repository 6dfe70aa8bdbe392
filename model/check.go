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
	c := s.checker()
	guarantees := []struct {
		name  string
		holds func(Job) bool
	}{
		{"NoLoss", c.noLoss},
		{"SafePrune", c.safePrune},
		{"OneOutcome", c.oneOutcome},
		{"LaneFIFO", c.laneFIFO},
		{"KeyOrder", c.keyOrder},
		{"StrictKeys", c.strictKeys},
		{"WithinLimit", c.withinLimit},
		{"Drains", c.drains},
	}
	for _, j := range s.Jobs() {
		for _, g := range guarantees {
			if !g.holds(j) {
				violations = append(violations, fmt.Errorf("%s: job %d, which is %s", g.name, j.ID, j.State))
			}
		}
	}
	return errors.Join(violations...)
}

// A checker is a state, indexed for the questions that are asked of each job.
type checker struct {
	State
	live    map[JobID][]*Entry // those with no outcome
	placed  map[Lane][]*Entry
	cursors map[Lane]int64
	claimed map[queueKey][]Job
	open    map[string]bool // the queues with a lane that can be claimed
}

func (s State) checker() *checker {
	c := &checker{s, map[JobID][]*Entry{}, map[Lane][]*Entry{}, map[Lane]int64{}, map[queueKey][]Job{}, map[string]bool{}}
	for _, entries := range [][]Entry{s.entries, s.arrivals, s.strays} {
		for i := range entries {
			if e := &entries[i]; !e.Ended {
				c.live[e.Job] = append(c.live[e.Job], e)
			}
		}
	}
	for i, e := range s.entries {
		c.placed[e.Lane] = append(c.placed[e.Lane], &s.entries[i])
	}
	for l := range c.placed {
		c.cursors[l], c.open[l.Queue] = s.Cursor(l), c.open[l.Queue] || s.claimable(l)
	}
	for _, j := range s.jobs {
		if j.claimed && j.Key != "" {
			c.claimed[j.queueKey()] = append(c.claimed[j.queueKey()], j)
		}
	}
	return c
}

func (j Job) inLane() bool { return j.State == Ready || j.State == Running }

// A blocked job is in a line that some job's end will move.
func (c *checker) noLoss(j Job) bool {
	holder, held := c.holders[j.queueKey()]
	inLine := slices.Contains(c.line, j.ID) && held && holder != j.ID
	if held && holder == j.ID && (j.State == Completed || j.State == Cancelled) {
		return slices.Contains(c.releases, j.ID)
	}
	return inLine == (j.State == Blocked)
}

// A job that is ready or running still has its entry.
func (c *checker) safePrune(j Job) bool { return !j.inLane() || len(c.live[j.ID]) > 0 }

// A job has one live entry at most, and it is claimed just when the job is running.
func (c *checker) oneOutcome(j Job) bool {
	live := c.live[j.ID]
	return len(live) == 0 || len(live) == 1 && j.inLane() && live[0].Claimed == (j.State == Running)
}

// The cursor has passed no unclaimed entry, and none that entered after it is placed ahead of it.
func (c *checker) laneFIFO(j Job) bool {
	return !slices.ContainsFunc(c.live[j.ID], func(e *Entry) bool {
		placed := e.Seq != 0
		return placed && !e.Claimed && e.Seq <= c.cursors[e.Lane] || slices.ContainsFunc(c.placed[e.Lane], func(o *Entry) bool {
			return (!placed || o.Seq < e.Seq) && e.entered.before(o.entered)
		})
	})
}

// No later job of its key was claimed while this one still waits for its first claim.
func (c *checker) keyOrder(j Job) bool {
	if j.Key == "" || j.claimed || j.State != Ready && j.State != Blocked {
		return true
	}
	return !slices.ContainsFunc(c.claimed[j.queueKey()], func(o Job) bool { return o.Priority == j.Priority && j.entered.before(o.entered) })
}

// A job that was admitted holds its key for as long as it is under way.
func (c *checker) strictKeys(j Job) bool {
	underWay := j.State != Completed && j.State != Cancelled && j.State != Dead
	return !j.admitted || !underWay || c.holds(j)
}

// While a job is ready, the barrier leaves some lane of its queue open, or it is yet to be placed.
func (c *checker) drains(j Job) bool {
	return j.State != Ready || c.open[j.Queue] || slices.ContainsFunc(c.live[j.ID], func(e *Entry) bool { return e.Seq == 0 })
}
