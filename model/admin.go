package model

import "slices"

// Cancel ends a job that is neither completed nor cancelled. A running job's worker loses its lease.
func (s State) Cancel(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Scheduled, Ready, Blocked, Running, Waiting, Dead); ok {
			d.withdraw(j)
			d.end(j, Cancelled)
		}
	})
}

// Retry makes a scheduled job fall due now.
func (s State) Retry(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Scheduled); ok {
			d.enter(j, d.route(j))
		}
	})
}

// Redrive gives a dead job its attempts back, and routes it by the current width.
func (s State) Redrive(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Dead); ok {
			j.Attempt, j.admitted = 0, d.holds(j) && !slices.Contains(d.releases, id)
			if j.Unique.Period == 0 {
				d.takeFingerprint(&j)
			}
			d.enter(j, d.route(j))
		}
	})
}

// Discard forgets a dead job.
func (s State) Discard(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Dead); ok {
			d.release(j)
			d.handOn()
			delete(d.jobs, id)
		}
	})
}

// Move takes a job that is not under way to another queue. A scheduled job
// stays so; any other is routed by the destination's width.
func (s State) Move(env Env, id JobID, to string) (State, error) {
	return s.step(env, func(d *draft) {
		j, ok := d.job(id, Scheduled, Ready, Blocked)
		if !ok || !d.require(to != j.Queue && d.Queue(to).accepts(j), ErrInvalid) {
			return
		}
		d.withdraw(j)
		d.release(j)
		d.handOn()
		d.require(!d.droppedDuplicateOf(j), ErrWouldWait)
		j.Queue, j.entered, j.admitted, j.Unique.Fingerprint = to, entering{}, false, ""
		if j.holdsFingerprint(d.Now) {
			d.takeFingerprint(&j)
		}
		if j.State == Scheduled {
			d.put(j, j.State)
			return
		}
		d.enter(j, d.route(j))
	})
}

// withdraw takes a job out of its lane or its key's line. An entry needs a place to end in.
func (d *draft) withdraw(j Job) {
	d.leaveLine(j)
	if d.unplaced(j.ID) {
		d.place(j.Queue)
	}
	if e := d.entry(func(e Entry) bool { return e.Job == j.ID && !e.Ended }); e != nil {
		d.require(!d.completing(e.Place), ErrWouldWait)
		e.Ended, e.Leased = true, false
	}
}
