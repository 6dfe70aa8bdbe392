package crew

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/traces"
)

// tick moves the database's clock. While a worker keeps the schedule, it settles at each tick of that.
func (r *run) tick(ctx context.Context, by int64, step int) error {
	for end := r.millis + by; r.millis < end; {
		r.mu.Lock()
		kept := r.keepsSchedule()
		r.mu.Unlock()
		next := r.millis - r.millis%traces.PeriodMillis + traces.PeriodMillis
		if !kept || next > end {
			return r.moveTo(ctx, end, step)
		}
		if err := r.moveTo(ctx, next, step); err != nil {
			return err
		}
		if err := r.settle(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (s *state) keepsSchedule() bool {
	return slices.ContainsFunc(s.workers, func(w *worker) bool { return w.working() && w.Periodic != "" })
}

// moveTo goes no faster than heartbeats come.
func (r *run) moveTo(ctx context.Context, end int64, step int) error {
	for r.millis < end {
		err := r.await(ctx, traces.Op{Step: step, Of: traces.Extend}, func() string {
			if limit, a := r.clockLimit(end); limit <= r.millis {
				return fmt.Sprintf("worker %d has job %d, and sends no heartbeat for it", a.claim.Client, a.name.Job)
			}
			return ""
		})
		if err == nil {
			err = r.move(ctx, end, step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// clockLimit is how far towards end the clock can go before a lease that is owed a heartbeat runs out, and whose that is.
func (s *state) clockLimit(end int64) (limit int64, first *attempt) {
	for _, a := range s.attempts {
		spent := a.deadline() > 0 && a.expires >= a.deadline()
		if a.open() && a.heard() && !a.orphaned && !spent && a.expires <= end {
			end, first = a.expires-1, a
		}
	}
	return end, first
}

// move holds the engine's gate, so that no claim is under way with a lease that the log does not show.
func (r *run) move(ctx context.Context, end int64, step int) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	began := r.now()
	return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(braid.lock_space(), braid.lock_number(2))"); err != nil {
			return err
		}
		if err := r.catchUp(ctx); err != nil {
			return err
		}
		r.mu.Lock()
		limit, _ := r.clockLimit(end)
		r.millis = max(r.millis, limit)
		r.mu.Unlock()
		_, err := tx.Exec(ctx, "SELECT setval('crew.millis', $1)", r.millis)
		r.record(traces.Op{Op: traces.Tick, Step: step}, began)
		return err
	})
}
