package harness

import (
	"context"
	"slices"
	"time"

	"github.com/braid/braid/traces"
)

const (
	// A step that has not answered is looked at soon, and then less often.
	firstLook, lookEvery = 15 * time.Millisecond, 75 * time.Millisecond
	// outwaited is longer than maintenance waits for a lock that it means to skip.
	outwaited = 2 * time.Second
)

var maintenance = []traces.Action{traces.Maintain, traces.Rescue, traces.Promote, traces.Rotate, traces.Prune, traces.PruneCheck, traces.PruneTruncate}

// A flight is a step that has been started.
type flight struct {
	call
	done chan struct{}
	// after is the step of the same transaction that this one must follow.
	after *flight
	// excused says that the step may wait, and noted is when it was seen to.
	excused bool
	noted   int64
}

func (f *flight) noteWait(until int) {
	note := traces.Op{Op: traces.Note, Until: until, Text: string(f.Do) + " waits for an open transaction"}
	if !f.excused {
		note.Result = traces.Deadlocked
	}
	f.record(note, f.noted, nil)
}

func (f *flight) landed() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// stepByStep runs one step at a time, and looks at the database after each. A
// step that waits for an open transaction's lock is left waiting, and the plan
// goes on; that is how a plan forces an interleaving.
func (r *run) stepByStep(ctx context.Context) {
	var flights []*flight
	seen := newView()
	for i, s := range r.plan {
		f := &flight{call: call{run: r, Step: s, number: i + 1}, done: make(chan struct{})}
		for _, earlier := range flights {
			if s.Tx != "" && earlier.Tx == s.Tx {
				f.after = earlier
			}
		}
		f.excused = r.mayWait(f, flights)
		go func() {
			defer close(f.done)
			if f.after != nil {
				<-f.after.done
			}
			r.do(ctx, f.call)
		}()
		waited := flights
		flights = r.settle(ctx, append(slices.Clone(flights), f))
		f.noted = r.now()
		for _, w := range waited {
			if !slices.Contains(flights, w) {
				w.noteWait(f.number)
			}
		}
		f.observe(ctx, seen)
	}
	for _, f := range flights {
		f.noteWait(len(r.plan) + 1)
	}
	for len(flights) > 0 && ctx.Err() == nil {
		r.rollBack(ctx, func(tx *callerTx) bool {
			return !slices.ContainsFunc(flights, func(f *flight) bool { return f.Tx == tx.name })
		})
		flights = r.settle(ctx, flights)
	}
	for _, f := range flights {
		<-f.done
	}
	r.rollBack(ctx, func(*callerTx) bool { return true })
}

// mayWait lists the exceptions to NoDeadlock. A producer waits only for a unique job's
// duplicate. A claim waits only behind a call that is waiting already.
func (r *run) mayWait(f *flight, waiting []*flight) bool {
	producer := (f.Do == traces.Enqueue || f.Tx != "" && f.Do != traces.Complete) && !hasUnique(f.Step)
	switch {
	case producer:
		return f.after != nil
	case len(waiting) > 0:
		return true
	}
	return f.Do != traces.Claim && r.anyTx((*callerTx).holdsRows)
}

// settle returns, once each flight has landed or waits for a lock, those that wait.
func (r *run) settle(ctx context.Context, flights []*flight) []*flight {
	for look := firstLook; ; look = min(2*look, lookEvery) {
		active := 0
		var oldest *flight
		var atLeast time.Duration
		for _, f := range flights {
			if !f.landed() && (f.after == nil || f.after.landed()) {
				active, oldest = active+1, f
				if slices.Contains(maintenance, f.Do) {
					atLeast = outwaited
				}
			}
		}
		before := len(flights)
		if flights = slices.DeleteFunc(flights, (*flight).landed); len(flights) == 0 {
			return nil
		}
		if len(flights) < before || oldest == nil {
			continue
		}
		select {
		case <-oldest.done:
		case <-time.After(look):
			if r.waitingBackends(ctx, atLeast) >= active && !slices.ContainsFunc(flights, (*flight).landed) {
				return flights
			}
		}
	}
}

// waitingBackends counts the sessions that have waited so long, directly or not, for a
// transaction that the plan holds open and idle, or has prepared.
func (r *run) waitingBackends(ctx context.Context, atLeast time.Duration) (n int) {
	if !r.anyTx(func(*callerTx) bool { return true }) {
		return 0
	}
	r.mu.Lock()
	var pids []int64
	for _, tx := range r.txs {
		pids = append(pids, int64(tx.pid))
	}
	r.mu.Unlock()
	// An error counts as none, and the step then meets its time limit.
	_ = r.callers.QueryRow(ctx, waitingQuery, pids, atLeast).Scan(&n)
	return n
}

const waitingQuery = `
WITH RECURSIVE sessions AS MATERIALIZED (
  SELECT pid, state, pg_blocking_pids(pid) AS blockers FROM pg_stat_activity WHERE datname = current_database()
), waiting AS (
  SELECT pid, false AS waits FROM sessions WHERE pid = ANY ($1::bigint[]) AND state = 'idle in transaction'
  UNION
  SELECT 0, false -- a prepared transaction
  UNION
  SELECT s.pid, true FROM sessions s JOIN waiting w ON w.pid = ANY (s.blockers)
)
SELECT count(*) FROM waiting
WHERE waits AND pid IN (SELECT pid FROM pg_locks WHERE waitstart <= clock_timestamp() - $2::interval)`
