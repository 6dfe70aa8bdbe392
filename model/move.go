package model

import "slices"

// Move takes a job that is not under way to another queue. A scheduled job
// stays so; any other is routed by the destination's width.
func (s State) Move(env Env, id JobID, to string) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Scheduled, Ready, Blocked); ok {
			d.withdraw(j)
			d.deliver(to, j)
		}
	})
}

// MoveQueue moves all such jobs of a queue: the schedule, then what keys have held up, then the lanes.
// Each part commits by itself, so after a refusal it returns what the earlier ones did.
func (s State) MoveQueue(env Env, from, to string) (State, []JobID, error) {
	if from == to {
		return s, nil, ErrInvalid
	}
	var moved []JobID
	for _, withdraw := range []func(*draft) []Job{
		func(d *draft) []Job {
			return slices.DeleteFunc(d.Jobs(), func(j Job) bool { return j.Queue != from || j.State != Scheduled })
		},
		func(d *draft) []Job { return d.withdrawLines(from) },
		func(d *draft) []Job { return d.withdrawLanes(from, to) },
	} {
		next, jobs, err := query(s, env, func(d *draft) []Job {
			jobs := withdraw(d)
			d.enterTogether(func() { d.deliver(to, jobs...) })
			return jobs
		})
		if err != nil {
			return s, moved, err
		}
		for _, j := range jobs {
			moved = append(moved, j.ID)
		}
		s = next
	}
	return s, moved, nil
}

// withdrawLines empties a queue's release lane, and then its keys' lines.
func (d *draft) withdrawLines(queue string) (jobs []Job) {
	d.gatherLines(queue)
	for e, ok := d.head(ReleaseLane(queue)); ok; e, ok = d.head(ReleaseLane(queue)) {
		jobs = append(jobs, d.jobs[e.Job])
		d.withdraw(d.jobs[e.Job])
	}
	for _, id := range d.Line() {
		if j := d.jobs[id]; j.Queue == queue {
			jobs = append(jobs, j)
			d.withdraw(j)
		}
	}
	if len(jobs) > 0 {
		d.place(queue)
	}
	return jobs
}

// withdrawLanes empties a queue's lanes in an order in which they could be claimed, and as near to Rank as that allows.
func (d *draft) withdrawLanes(from, to string) (jobs []Job) {
	d.place(from)
	left := slices.DeleteFunc(slices.Clone(d.entries), func(e Entry) bool { return e.Queue != from || e.Claimed || e.Ended })
	bound := map[JobID]Lane{}
	for _, e := range left {
		j := d.jobs[e.Job]
		j.Queue = to
		bound[j.ID] = d.route(j).Lane
	}
	isNext := func(e Entry) bool {
		head, _ := d.head(e.Lane)
		return head.Job == e.Job && !d.held(e) && !slices.ContainsFunc(left, func(o Entry) bool {
			return d.Rank[o.Job] < d.Rank[e.Job] && bound[o.Job] == bound[e.Job]
		})
	}
	for len(left) > 0 {
		at := max(slices.IndexFunc(left, isNext), 0)
		jobs = append(jobs, d.jobs[left[at].Job])
		d.withdraw(d.jobs[left[at].Job])
		left = slices.Delete(left, at, at+1)
	}
	return jobs
}

// deliver hands withdrawn jobs to another queue.
func (d *draft) deliver(to string, jobs ...Job) {
	for _, j := range jobs {
		d.require(to != j.Queue && d.Queue(to).accepts(j), ErrInvalid)
		d.release(j)
	}
	d.handOn()
	for _, j := range jobs {
		d.require(!d.droppedDuplicateOf(j), ErrWouldWait)
		j.Queue, j.entered, j.admitted, j.Unique.Fingerprint = to, entering{}, false, ""
		if j.holdsFingerprint(d.Now) {
			d.takeFingerprint(&j)
		}
		if j.State == Scheduled {
			d.put(j, j.State)
		} else {
			d.enter(j, d.route(j))
		}
	}
}
