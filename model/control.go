package model

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A claim sets a held job aside for twice as long each time.
const (
	firstHold = 100 * time.Millisecond
	mostHolds = 9
)

// A change is a job as a transaction left it, where the job had no row of its own to change.
type change struct {
	Job
	hasKey bool // it had been let through with its strict key
}

// changes are copied before they are written, so a step need not clone them.
type changes struct {
	committed map[JobID]change
	open      map[TxID]map[JobID]change
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := map[K]V{}
	maps.Copy(next, m)
	next[key] = value
	return next
}

func without[K comparable, V any](m map[K]V, key K) map[K]V {
	next := maps.Clone(m)
	delete(next, key)
	return next
}

// A Wish is what Change is to do to a job.
type Wish string

// WishReschedule takes a time.
const (
	WishCancel     Wish = "cancel"
	WishRetry      Wish = "retry"
	WishReschedule Wish = "reschedule"
)

var (
	unstarted = []JobState{Scheduled, Ready, Blocked}
	allowed   = map[Wish][]JobState{
		WishCancel: {Scheduled, Ready, Blocked, Running, Waiting, Dead}, WishRetry: {Scheduled}, WishReschedule: unstarted,
	}
)

// Change cancels, retries or reschedules a job in a transaction, which holds the job until it ends.
func (s State) Change(env Env, tx TxID, id JobID, wish Wish, runAt time.Time) (State, error) {
	return s.step(env, func(d *draft) {
		j, ok := d.seenBy(tx, id)
		if !d.require(ok, ErrNotFound) || !d.require(slices.Contains(allowed[wish], j.State), ErrWrongState) {
			return
		}
		d.change(tx, j, map[Wish]time.Time{WishRetry: d.Now, WishReschedule: runAt}[wish])
	})
}

// Replace enqueues a job that is unique until claimed, or gives its arguments, limits and run time to its twin.
// A maxWait of zero is none.
func (s State) Replace(env Env, tx TxID, j Job, maxWait time.Duration) (State, Enqueued, error) {
	return query(s, env, func(d *draft) Enqueued {
		runAt := func(first time.Time) time.Time {
			if at := cmp.Or(j.RunAt, d.Now); maxWait == 0 || at.Before(first.Add(maxWait)) {
				return at
			}
			return first.Add(maxWait)
		}
		j.Unique.Identity = cmp.Or(j.Unique.Identity, j.Unique.Fingerprint)
		for other, open := range d.txs {
			d.require(other == tx || !slices.ContainsFunc(slices.Concat(open.Jobs, open.dropped), func(o Job) bool { return twins(j, o) }), ErrWouldWait)
		}
		for _, stored := range slices.Concat(d.Jobs(), d.txs[tx].Jobs) {
			twin, _ := d.seenBy(tx, stored.ID)
			if !twins(j, twin) {
				continue
			}
			// Even a twin that it has cancelled leaves its fingerprint locked.
			d.require(!d.heldByOther(tx, twin.ID), ErrWouldWait)
			if !twin.holdsFingerprint(d.Now) || !slices.Contains(unstarted, twin.State) {
				continue
			}
			if twin.Key != j.Key || twin.Priority != cmp.Or(j.Priority, defaultPriority) {
				d.change(tx, twin, time.Time{})
				continue
			}
			twin.Args, twin.MaxAttempts, twin.Timeout = j.Args, cmp.Or(j.MaxAttempts, defaultMaxAttempts), j.Timeout
			d.change(tx, twin, runAt(twin.Enqueued))
			return Enqueued{ID: twin.ID, Shard: -1, Duplicate: true}
		}

		unique := j.Unique
		j.Unique, j.RunAt, unique.held = Unique{}, runAt(d.Now), true
		result := d.write(tx, d.ring.Current, []Job{j})[0]
		if d.err == nil {
			d.txs[tx].Jobs[len(d.txs[tx].Jobs)-1].Unique = unique
		}
		return result
	})
}

// Shown returns a job as readers see it, with any change that has committed and is yet to be applied.
func (s State) Shown(id JobID) (Job, bool) { return s.seenBy(ownTx, id) }

// HasChange reports whether a job has such a change.
func (s State) HasChange(id JobID) bool {
	_, ok := s.changes.committed[id]
	return ok
}

// Held reports whether an open transaction has changed a job.
func (s State) Held(id JobID) bool { return s.heldByOther(ownTx, id) }

func (s State) heldByOther(tx TxID, id JobID) bool {
	for other, open := range s.txs {
		if _, changed := s.changes.open[other][id]; other != tx && (changed || open.indexOf(id) >= 0) {
			return true
		}
	}
	return false
}

// rowHeld reports whether an open transaction has written a job's own row.
func (s State) rowHeld(id JobID) bool {
	return s.anyTx(func(tx Tx) bool { return tx.indexOf(id) >= 0 })
}

func (tx Tx) indexOf(id JobID) int {
	return slices.IndexFunc(tx.Jobs, func(j Job) bool { return j.ID == id })
}

func (s State) changeSeenBy(tx TxID, id JobID) (change, bool) {
	if c, ok := s.changes.open[tx][id]; ok {
		return c, true
	}
	c, ok := s.changes.committed[id]
	return c, ok
}

func (s State) seenBy(id TxID, job JobID) (Job, bool) {
	if c, ok := s.changeSeenBy(id, job); ok {
		return c.Job, true
	}
	tx := s.txs[id]
	at := tx.indexOf(job)
	if at < 0 {
		return s.Job(job)
	}
	j := tx.Jobs[at]
	if slices.ContainsFunc(tx.Entries, func(e Entry) bool { return e.Job == job }) {
		j.State = Ready
	}
	return j, true
}

// change makes a job into j, to run at a time; or with no time, cancels it.
func (d *draft) change(id TxID, j Job, runAt time.Time) {
	d.require(!d.heldByOther(id, j.ID), ErrWouldWait)
	live := d.entry(func(e Entry) bool { return e.Job == j.ID && !e.Ended })
	d.require(live == nil || !d.completing(live.Place), ErrWouldWait)
	c, hasChange := d.changeSeenBy(id, j.ID)
	hasRow := !hasChange && (j.State == Scheduled || j.State == Waiting)
	if !hasChange {
		c.hasKey = j.State == Ready && d.holds(j) && (live == nil || !live.isRelease())
	}

	switch j.RunAt = runAt; {
	case runAt.IsZero():
		j.State, j.Ended, j.Unique.held = Cancelled, d.Now, j.Unique.held && j.Unique.Period > 0
	case runAt.After(d.Now):
		j.State = Scheduled
	case j.State != Blocked:
		j.State = Ready
	}
	tx, _ := d.Tx(id)
	if !hasRow {
		c.Job = j
		d.changes.open, d.txs[id] = with(d.changes.open, id, with(d.changes.open[id], j.ID, c)), tx
		return
	}

	tx.Jobs = append(slices.DeleteFunc(tx.Jobs, func(o Job) bool { return o.ID == j.ID }), j)
	if j.State == Ready {
		e := d.route(j)
		d.written++
		e.written = d.written
		tx.Entries = append(tx.Entries, e)
	}
	d.txs[id] = tx
}

// commitChanges follows the rest of a transaction's commit.
func (d *draft) commitChanges(id TxID, tx Tx) {
	for _, j := range tx.Jobs {
		if j.State == Cancelled && d.holds(j) {
			d.releases = append(d.releases, j.ID)
		}
	}
	for job, c := range d.changes.open[id] {
		d.changes.committed = with(d.changes.committed, job, c)
		if j, ok := d.jobs[job]; ok && c.State == Cancelled {
			j.Unique.held = c.Unique.held
			d.put(j, j.State)
		}
	}
	d.dropChanges(id)
}

func (d *draft) dropChanges(id TxID) { d.changes.open = without(d.changes.open, id) }

// setAside keeps a job that has a change from the claim that has reached its entry. One that was only edited goes on.
func (d *draft) setAside(j *Job, e *Entry) bool {
	c, committed := d.changes.committed[j.ID]
	switch held := d.Held(j.ID); {
	case !held && !committed:
		return false
	case !held && (c.State == Ready || c.State == Blocked):
		d.changes.committed = without(d.changes.committed, j.ID)
		*j = c.onto(*j)
		return false
	}
	e.Ended, j.admitted, j.timesHeld = true, d.holds(*j), min(j.timesHeld+1, mostHolds)
	d.postpone(*j, Scheduled, firstHold<<(j.timesHeld-1))
	return true
}

// onto returns a job with all that the change has stored of it.
func (c change) onto(j Job) Job {
	j.Args, j.MaxAttempts, j.Timeout, j.timesHeld = c.Args, c.MaxAttempts, c.Timeout, c.timesHeld
	return j
}

// mayReport refuses a worker's outcome for a job that has a change.
func (d *draft) mayReport(lease Place) bool {
	e := d.at(lease)
	return e == nil || e.Ended || d.require(!d.HasChange(e.Job), ErrLeaseLost) && d.require(!d.Held(e.Job), ErrWouldWait)
}

// ApplyChange makes one job what its committed change says.
func (s State) ApplyChange(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if d.require(d.HasChange(id), ErrNotFound) && d.require(!d.Held(id), ErrWouldWait) {
			d.place(d.changes.committed[id].Queue)
			d.applyChange(id)
		}
	})
}

// ApplyChanges is ApplyChange for each job that no open transaction holds, by id.
func (s State) ApplyChanges(env Env) (State, error) { return s.step(env, (*draft).applyChanges) }

func (d *draft) applyChanges() {
	for _, c := range d.changes.committed {
		d.place(c.Queue)
	}
	for _, id := range slices.Sorted(maps.Keys(d.changes.committed)) {
		if !d.Held(id) {
			d.applyChange(id)
		}
	}
}

func (d *draft) applyChange(id JobID) {
	defer d.handOn()
	c := d.changes.committed[id]
	d.changes.committed = without(d.changes.committed, id)
	switch j, exists := d.jobs[id]; {
	case !exists:
	case c.State == Cancelled:
		d.withdraw(j)
		d.end(j, Cancelled)
	case c.State != Scheduled && j.State != Scheduled:
		d.put(c.onto(j), j.State)
	default:
		d.withdraw(j)
		if j = c.onto(j); c.State == Scheduled && !c.hasKey {
			j.admitted = false
			d.release(j)
		}
		d.postpone(j, Scheduled, c.RunAt.Sub(d.Now))
		if d.handOn(); !c.RunAt.After(d.Now) {
			d.enter(j, d.route(j))
		}
	}
}
