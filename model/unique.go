package model

import (
	"slices"
	"time"
)

const duplicateDelay = 100 * time.Millisecond

// Unique makes an enqueue a duplicate while another job holds the same
// fingerprint, or the same identity in its queue: by default, until that job is first claimed.
type Unique struct {
	Fingerprint string        // empty if the job is not unique. It covers the queue, so a move gives it up
	Identity    string        // it follows the job to another queue. The default is the fingerprint
	UntilEnded  bool          // hold both until the job has ended
	Period      time.Duration // hold both to the end of the period, counted from 1970, whatever the job does

	until time.Time
	held  bool // until a period ends, if there is one
}

// twins reports whether one of two jobs would keep the other out.
func twins(a, b Job) bool {
	u, v := a.Unique, b.Unique
	return u.Fingerprint != "" && u.Fingerprint == v.Fingerprint || u.Identity != "" && u.Identity == v.Identity && a.Queue == b.Queue
}

func (j Job) holdsFingerprint(now time.Time) bool {
	u := j.Unique
	return u.held && (u.Period == 0 || now.Before(u.until)) && (u.Period > 0 || j.State != Completed)
}

func periodEnd(now time.Time, period time.Duration) time.Time {
	if period == 0 {
		return time.Time{}
	}
	return now.Add(period - time.Duration(now.UnixNano())%period)
}

func (u Unique) untilClaimed() bool { return !u.UntilEnded && u.Period == 0 }

// duplicateOf returns the job that keeps j out, as a transaction sees it.
func (d *draft) duplicateOf(id TxID, j Job) (JobID, bool) {
	if j.Unique.Identity == "" {
		return 0, false
	}
	isTwin := func(other Job) bool { return twins(j, other) }
	for other, tx := range d.txs {
		d.require(other == id || !slices.ContainsFunc(tx.dropped, isTwin), ErrWouldWait)
		for _, twin := range tx.Jobs {
			if isTwin(twin) && d.require(other == id, ErrWouldWait) && twin.holdsFingerprint(d.Now) {
				return twin.ID, true
			}
		}
	}
	holder := d.twinOf(j, d.Now)
	if !holder.Unique.held && d.Snapshot != nil && d.StaleTwins[j.ID] {
		holder = d.Snapshot.twinOf(j, d.Now)
	}
	return holder.ID, holder.Unique.held
}

// twinOf returns the job that holds one of j's names, or else none. They may have a holder each, and the identity's comes first.
func (s State) twinOf(j Job, now time.Time) (holder Job) {
	for _, other := range slices.Concat(s.Jobs(), s.discarded) {
		if twins(j, other) && other.holdsFingerprint(now) && (!holder.Unique.held || other.Unique.Identity == j.Unique.Identity) {
			holder = other
		}
	}
	return holder
}

// droppedDuplicateOf reports whether an open transaction has had a duplicate of j dropped.
func (d *draft) droppedDuplicateOf(j Job) bool {
	return j.holdsFingerprint(d.Now) && d.anyTx(func(tx Tx) bool {
		return slices.ContainsFunc(tx.dropped, func(dropped Job) bool { return twins(j, dropped) })
	})
}

// HasOpenTwin reports whether an open transaction has enqueued a job's twin. That locks the newest record of their
// names, so a move or a redrive may wait even if the job holds them no longer, depending on what has been tidied.
func (s State) HasOpenTwin(id JobID) bool {
	return s.anyTx(func(tx Tx) bool {
		return slices.ContainsFunc(slices.Concat(tx.Jobs, tx.dropped), func(other Job) bool { return twins(s.jobs[id], other) })
	})
}

// awaitsDuplicate reports whether j, if it ran now, could not see what a duplicate's transaction wrote.
func (d *draft) awaitsDuplicate(j Job) bool {
	return j.Unique.untilClaimed() && d.droppedDuplicateOf(j)
}

// takeFingerprint is for a job that is moved or redriven. Beside a twin it is kept, and holds nothing.
func (d *draft) takeFingerprint(j *Job) {
	_, hasTwin := d.duplicateOf(ownTx, *j)
	j.Unique.held = j.Unique.Identity != "" && !hasTwin
}
