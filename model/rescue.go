package model

import "slices"

// Rescue takes every expired lease, in lane and place order, and then every
// callback that never came. It returns the jobs in that order.
func (s State) Rescue(env Env) (State, []JobID, error) {
	return query(s, env, (*draft).rescue)
}

// Sweep gives a lease row to an unfinished entry whose receipt has expired.
func (s State) Sweep(env Env, p Place) (State, error) {
	return s.step(env, func(d *draft) { d.sweep(p) })
}

// RescueLease takes one lease whose heartbeat stopped or whose deadline passed.
func (s State) RescueLease(env Env, p Place) (State, error) {
	return s.step(env, func(d *draft) { d.rescueLease(p) })
}

// RescueCallback takes back one job whose callback never came.
func (s State) RescueCallback(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Waiting); ok && d.require(!j.RunAt.After(d.Now) && !j.Answered(), ErrWrongState) {
			d.reenter(j, CallbackNeverCame)
		}
	})
}

// Promote routes one scheduled job that has fallen due.
func (s State) Promote(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Scheduled); ok && d.require(!j.RunAt.After(d.Now), ErrWrongState) {
			d.enter(j, d.route(j))
		}
	})
}

// PromoteDue is Promote for all that has fallen due, by time and then by id.
func (s State) PromoteDue(env Env) (State, []JobID, error) {
	return query(s, env, (*draft).promoteDue)
}

func (d *draft) promoteDue() (promoted []JobID) {
	d.enterTogether(func() {
		for _, j := range d.due(Scheduled) {
			d.enter(j, d.route(j))
			promoted = append(promoted, j.ID)
		}
	})
	return promoted
}

func (d *draft) rescue() (rescued []JobID) {
	expired := slices.DeleteFunc(slices.Clone(d.entries), func(e Entry) bool { return !e.Claimed || e.Ended || e.Expires.After(d.Now) })
	slices.SortFunc(expired, func(a, b Entry) int { return a.compare(b.Place) })
	// Maintenance skips what it would wait for, and to find that it takes the leases singly, oldest first.
	singly := slices.ContainsFunc(expired, func(e Entry) bool { return d.completing(e.Place) })
	if singly {
		slices.SortStableFunc(expired, func(a, b Entry) int { return a.Expires.Compare(b.Expires) })
	}
	expired = slices.DeleteFunc(expired, func(e Entry) bool { return d.completing(e.Place) })
	atOnce := max(len(expired), 1)
	if singly {
		atOnce = 1
	}
	for batch := range slices.Chunk(expired, atOnce) {
		d.enterTogether(func() {
			for _, e := range batch {
				if !e.Leased {
					d.sweep(e.Place)
				}
				d.rescueLease(e.Place)
				rescued = append(rescued, e.Job)
			}
		})
		d.handOn()
	}
	d.handOn()
	d.enterTogether(func() {
		for _, j := range slices.DeleteFunc(d.due(Waiting), Job.Answered) {
			d.reenter(j, CallbackNeverCame)
			rescued = append(rescued, j.ID)
		}
	})
	d.handOn()
	return rescued
}

func (d *draft) sweep(p Place) {
	if e := d.leased(p); e != nil && d.require(!e.Leased && !e.Expires.After(d.Now), ErrWrongState) {
		e.Leased = true
	}
}

func (d *draft) rescueLease(p Place) {
	if e := d.leased(p); e != nil && d.require(e.Leased && !e.Expires.After(d.Now), ErrWrongState) {
		cause := HeartbeatStopped
		if e.Expires.Equal(e.Deadline) {
			cause = DeadlinePassed
		}
		j, _ := d.decide(p)
		d.reenter(j, cause)
	}
}

// reenter puts a rescued job at the tail of the shard that it came from,
// whatever the width is now. The barrier ignores the entry.
func (d *draft) reenter(j Job, cause Cause) {
	if j = d.charge(j, cause); j.Attempt >= j.MaxAttempts {
		d.end(j, Dead)
		return
	}
	d.enter(j, Entry{Place: Place{Lane: Lane{j.Queue, j.Priority, j.Shard}}, Job: j.ID, Slot: d.ring.Current})
}

// due returns the jobs in a state whose time has come, by time and then by id.
func (d *draft) due(state JobState) []Job {
	jobs := slices.DeleteFunc(d.Jobs(), func(j Job) bool { return j.State != state || j.RunAt.After(d.Now) || d.rowHeld(j.ID) })
	slices.SortStableFunc(jobs, func(a, b Job) int { return a.RunAt.Compare(b.RunAt) })
	return jobs
}
