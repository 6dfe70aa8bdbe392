package model

import (
	"slices"
	"time"
)

// Extend renews a lease, up to its deadline. An expired lease may be renewed
// until a rescue takes it. It decides nothing, so it does not wait for an open CompleteTx.
func (s State) Extend(env Env, lease Place) (State, error) {
	return s.step(env, func(d *draft) {
		if e := d.at(lease); d.require(e != nil && e.Claimed && !e.Ended && !d.HasChange(e.Job), ErrLeaseLost) {
			e.Leased, e.Expires = true, d.Now.Add(e.length)
			if !e.Deadline.IsZero() && e.Expires.After(e.Deadline) {
				e.Expires = e.Deadline
			}
		}
	})
}

// Complete ends an attempt and its job.
func (s State) Complete(env Env, lease Place) (State, error) {
	return s.finish(env, lease, func(d *draft, j Job) { d.end(j, Completed) })
}

// CompleteAll is Complete for several leases in one transaction. It returns the lost ones.
func (s State) CompleteAll(env Env, leases ...Place) (State, []Place, error) {
	return query(s, env, func(d *draft) (lost []Place) {
		for _, lease := range leases {
			if e := d.at(lease); e == nil || !e.Claimed || e.Ended || d.HasChange(e.Job) {
				lost = append(lost, lease)
			} else if j, ok := d.decide(lease); ok && d.require(!d.Held(j.ID), ErrWouldWait) {
				d.end(j, Completed)
			}
		}
		return lost
	})
}

// CompleteTx writes an attempt's outcome in a transaction. The job is completed
// when that commits, and keeps its key until the next Release.
func (s State) CompleteTx(id TxID, lease Place) (State, error) {
	return s.CompleteTxAt(Env{}, id, lease)
}

// CompleteTxAt is CompleteTx for a caller who cares when the job ended.
func (s State) CompleteTxAt(env Env, id TxID, lease Place) (State, error) {
	return s.step(env, func(d *draft) {
		tx, _ := d.Tx(id)
		if d.require(!slices.Contains(tx.Completes, lease), ErrLeaseLost) && d.mayReport(lease) && d.leased(lease) != nil {
			tx.Completes, tx.completed = append(tx.Completes, lease), append(slices.Clip(tx.completed), d.Now)
			if d.jobs[d.at(lease).Job].callback.token.Lease == lease {
				tx.voids = append(slices.Clip(tx.voids), lease)
			}
			d.txs[id] = tx
		}
	})
}

// Fail ends an attempt. The job is retried after the delay, or dies if that was
// its last attempt.
func (s State) Fail(env Env, lease Place, delay time.Duration) (State, error) {
	return s.finish(env, lease, func(d *draft, j Job) { d.retry(j, delay) })
}

// FailPermanently ends an attempt, and the job dies.
func (s State) FailPermanently(env Env, lease Place) (State, error) {
	return s.finish(env, lease, func(d *draft, j Job) { d.end(d.charge(j, Reported), Dead) })
}

// Snooze gives an attempt back, and schedules the job.
func (s State) Snooze(env Env, lease Place, delay time.Duration) (State, error) {
	return s.finish(env, lease, func(d *draft, j Job) {
		j.Attempt--
		d.postpone(j, Scheduled, delay)
	})
}

func (s State) finish(env Env, lease Place, then func(*draft, Job)) (State, error) {
	return s.step(env, func(d *draft) {
		if !d.mayReport(lease) {
			return
		}
		if j, ok := d.decide(lease); ok {
			then(d, j)
		}
	})
}

// leased is the fence (OneOutcome): it finds the entry only while that has a
// receipt and no outcome.
func (d *draft) leased(lease Place) *Entry {
	e := d.at(lease)
	if d.require(e != nil && e.Claimed && !e.Ended, ErrLeaseLost) && d.require(!d.completing(lease), ErrWouldWait) {
		return e
	}
	return nil
}

// completing reports whether an open transaction has written an entry's outcome.
func (s State) completing(p Place) bool {
	return s.anyTx(func(tx Tx) bool { return slices.Contains(tx.Completes, p) })
}

// decide writes a claimed entry's outcome, and returns its job.
func (d *draft) decide(lease Place) (Job, bool) {
	e := d.leased(lease)
	if e == nil {
		return Job{}, false
	}
	e.Ended, e.Leased = true, false
	return d.jobs[e.Job], true
}

// keptFailures is how many a job remembers.
const keptFailures = 50

// charge notes why a job's attempt was used up.
func (d *draft) charge(j Job, cause Cause) Job {
	j.Failures = slices.Concat(j.Failures[max(len(j.Failures)-keptFailures+1, 0):], []Failure{{j.Attempt, d.Now, cause}})
	return j
}

func (d *draft) retry(j Job, delay time.Duration) {
	if j = d.charge(j, Reported); j.Attempt >= j.MaxAttempts {
		d.end(j, Dead)
		return
	}
	d.postpone(j, Scheduled, delay)
}

// postpone sets a job aside until a time. It keeps its key (StrictKeys).
func (d *draft) postpone(j Job, state JobState, delay time.Duration) {
	j.RunAt = d.Now.Add(delay)
	d.put(j, state)
}

func (d *draft) end(j Job, state JobState) {
	if j.Ended = d.Now; j.Unique.Period == 0 {
		j.Unique.held = false
	}
	d.put(j, state)
	if state != Dead || d.Queue(j.Queue).MoveOn {
		d.release(j)
	}
}
