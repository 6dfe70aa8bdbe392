package model

import (
	"cmp"
	"slices"
	"time"
)

// TxID names an open transaction. The caller chooses it; the first use begins it.
type TxID int

// ownTx is the transaction of a call that has no caller's to join.
const ownTx TxID = -1

// Tx is what an open transaction has written, which nobody else can see.
type Tx struct {
	Jobs      []Job
	Entries   []Entry // with no stamp until Stamp
	Stamped   bool    // its commit has begun
	Completes []Place // the outcomes that CompleteTx wrote

	dropped   []Job       // its duplicates, whose fingerprints it has locked
	completed []time.Time // when it wrote each outcome
	voids     []Place     // the attempts whose tokens it has voided
}

// Tx returns an open transaction.
func (s State) Tx(id TxID) (Tx, bool) {
	tx, ok := s.txs[id]
	tx.Jobs, tx.Entries, tx.Completes = slices.Clone(tx.Jobs), slices.Clone(tx.Entries), slices.Clone(tx.Completes)
	return tx, ok
}

// Enqueued says what became of one job of a call.
type Enqueued struct {
	ID        JobID // of the job that already exists, if Duplicate
	Shard     int   // -1 if scheduled or a duplicate
	Duplicate bool
}

// Enqueue adds jobs in a transaction of its own.
func (s State) Enqueue(env Env, jobs ...Job) (State, []Enqueued, error) {
	return query(s, env, func(d *draft) []Enqueued {
		results := d.write(ownTx, d.ring.Current, jobs)
		d.commit(ownTx)
		return results
	})
}

// EnqueueTx is Write to the current slot.
func (s State) EnqueueTx(env Env, tx TxID, jobs ...Job) (State, []Enqueued, error) {
	return s.Write(env, tx, s.ring.Current, jobs...)
}

// Write routes jobs by the current width and adds them to a transaction. Any
// slot may be written, since a producer's may be stale.
func (s State) Write(env Env, tx TxID, slot int, jobs ...Job) (State, []Enqueued, error) {
	return query(s, env, func(d *draft) []Enqueued { return d.write(tx, slot, jobs) })
}

// Stamp begins a transaction's commit. What it writes after that is stamped at once.
func (s State) Stamp(env Env, tx TxID) (State, error) {
	return s.step(env, func(d *draft) {
		d.require(!d.txs[tx].Stamped, ErrWrongState)
		d.stampTx(tx)
	})
}

// Commit makes a transaction visible. It stamps first if that is still to do.
// Its entries get their places at the next Place.
func (s State) Commit(env Env, tx TxID) (State, error) {
	return s.step(env, func(d *draft) { d.commit(tx) })
}

// Rollback forgets a transaction.
func (s State) Rollback(tx TxID) (State, error) {
	return s.step(Env{}, func(d *draft) {
		delete(d.txs, tx)
		d.dropChanges(tx)
	})
}

func (d *draft) write(id TxID, slot int, jobs []Job) []Enqueued {
	d.require(0 <= slot && slot < d.ring.Slots, ErrInvalid)
	results := make([]Enqueued, len(jobs))
	tx, _ := d.Tx(id)
	earlier := len(tx.Entries)
	for i, j := range jobs {
		j.Priority = cmp.Or(j.Priority, defaultPriority)
		j.MaxAttempts = cmp.Or(j.MaxAttempts, defaultMaxAttempts)
		j.Unique.Identity = cmp.Or(j.Unique.Identity, j.Unique.Fingerprint)
		d.require(d.settings(j.Queue).accepts(j), ErrInvalid)
		if first, ok := d.duplicateOf(id, j); ok {
			tx.dropped = append(slices.Clip(tx.dropped), j)
			d.txs[id] = tx
			results[i] = Enqueued{ID: first, Shard: -1, Duplicate: true}
			continue
		}
		_, taken := d.jobs[j.ID]
		d.require(!taken, ErrInvalid)
		j.State, j.Shard, j.Enqueued = Scheduled, -1, d.Now
		j.Unique.until, j.Unique.held = periodEnd(d.Now, j.Unique.Period), j.Unique.Identity != ""
		if !j.RunAt.After(d.Now) {
			e := d.route(j)
			d.written++
			e.Slot, e.written, j.Shard = slot, d.written, e.Shard
			tx.Entries = append(tx.Entries, e)
		}
		tx.Jobs = append(tx.Jobs, j)
		d.txs[id] = tx
		results[i] = Enqueued{ID: j.ID, Shard: j.Shard}
	}
	interleave(tx.Entries[earlier:], func(e Entry) int64 { return int64(e.Job) }) // an engine's ids follow its packs
	if d.txs[id].Stamped {
		d.stampTx(id)
	}
	return results
}

func (d *draft) stampTx(id TxID) {
	tx, _ := d.Tx(id)
	last := map[Lane]Entry{}
	for i, e := range tx.Entries {
		if e.Stamp == 0 {
			d.draw(&tx.Entries[i])
		}
		last[Lane{Queue: e.Queue, Priority: e.Priority}] = tx.Entries[i]
	}
	for i, e := range tx.Entries {
		l := last[Lane{Queue: e.Queue, Priority: e.Priority}]
		tx.Entries[i].LastStamp, tx.Entries[i].Published = l.Stamp, l.stamped
	}
	tx.Stamped = true
	d.txs[id] = tx
}

func (d *draft) draw(e *Entry) {
	d.stamp++
	e.Stamp, e.LastStamp, e.Published, e.stamped = d.stamp, d.stamp, d.Now, d.Now
}

func (d *draft) commit(id TxID) {
	d.stampTx(id)
	tx := d.txs[id]
	delete(d.txs, id)
	for _, j := range tx.Jobs {
		d.jobs[j.ID] = j
	}
	for _, e := range tx.Entries {
		d.arrive(d.jobs[e.Job], e, span{tx.Entries[0].Stamp, d.stamp})
	}
	d.commitChanges(id, tx)
	for i, p := range tx.Completes {
		if j, ok := d.decide(p); ok {
			j.Ended, j.callback.outlives = tx.completed[i], !slices.Contains(tx.voids, p)
			d.put(j, Completed)
			d.releases = append(d.releases, j.ID)
		}
	}
}

// enter is Write, Stamp and Commit within one of Braid's own transactions.
func (d *draft) enter(j Job, e Entry) {
	if d.together != nil {
		d.put(j, Ready)
		*d.together = append(*d.together, e)
		return
	}
	d.written++
	e.written = d.written
	d.draw(&e)
	d.arrive(j, e, span{e.Stamp, e.Stamp})
}

func (s State) anyTx(match func(Tx) bool) bool {
	for _, tx := range s.txs {
		if match(tx) {
			return true
		}
	}
	return false
}
