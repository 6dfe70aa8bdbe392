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
			d.discard(j)
		}
	})
}

func (d *draft) discard(jobs ...Job) {
	for _, j := range jobs {
		d.release(j)
	}
	d.handOn()
	for _, j := range jobs {
		if delete(d.jobs, j.ID); j.Unique.Period > 0 {
			d.discarded = append(slices.Clip(d.discarded), j)
		}
	}
}

// discardOld forgets the dead jobs that their queues keep no longer.
func (d *draft) discardOld() (ids []JobID) {
	old := slices.DeleteFunc(d.Jobs(), func(j Job) bool {
		keep := d.Queue(j.Queue).KeepDead
		return j.State != Dead || keep == 0 || j.Ended.Add(keep).After(d.Now)
	})
	d.discard(old...)
	for _, j := range old {
		ids = append(ids, j.ID)
	}
	return ids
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
