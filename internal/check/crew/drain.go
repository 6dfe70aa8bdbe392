package crew

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

const (
	// leapMillis is longer than any backoff of a run, so that few leaps are needed.
	leapMillis = 61_000
	// roundsPerJob is more than the attempts that a job can have.
	roundsPerJob = 2 * defaultMaxAttempts
)

// drain has workers finish every job, stops them, and records what is left.
func (r *run) drain(ctx context.Context) error {
	r.release(0)
	if err := r.keepFitWorkers(ctx); err != nil {
		return err
	}
	for round := 0; ; round++ {
		if err := r.settle(ctx, 0); err != nil {
			return err
		}
		r.mu.Lock()
		holders, leap := r.obstacles()
		done := leap == 0 || round > roundsPerJob*len(r.jobs)
		r.mu.Unlock()
		if done {
			break
		}
		for _, j := range holders {
			r.remove(j, traces.Discard, 0, func() error { _, err := r.client.Discard(ctx, j.id); return err })
		}
		if err := r.moveTo(ctx, r.millis+leap, 0); err != nil {
			return err
		}
	}
	if err := r.await(ctx, traces.Op{}, r.unpruned); err != nil {
		return err
	}
	for _, w := range r.workers {
		r.signal(w, traces.Stop, 0)
	}
	if err := r.settle(ctx, 0); err != nil {
		return err
	}
	if err := r.await(ctx, traces.Op{}, r.leftBehind); err != nil {
		return err
	}
	return r.takeStock(ctx)
}

func (s *state) unpruned() string {
	if s.keepsFinished || s.pruned || len(s.attempts) == 0 {
		return ""
	}
	return "every job has ended and none need be kept, yet nothing is pruned"
}

// keepFitWorkers stops those that would make jobs or turn them away, and starts one if some queue is left with none.
func (r *run) keepFitWorkers(ctx context.Context) error {
	rare := false
	for _, s := range r.scripts {
		rare = rare || s.Kind == traces.Rare
	}
	last := 0
	for _, w := range r.workers {
		if last = max(last, w.client); w.Periodic != "" || w.UntilEmpty || w.killed || rare && !w.AnyKind {
			r.signal(w, traces.Stop, 0)
		}
		r.signal(w, traces.Revive, 0)
	}
	extra := &traces.Worker{Queues: map[string]int{}, LeaseMillis: 400, Connections: 2, AnyKind: true}
	r.mu.Lock()
	for name := range r.queues {
		if !slices.ContainsFunc(r.workers, func(w *worker) bool { return w.working() && w.Queues[name] > 0 }) {
			extra.Queues[name] = 10
		}
	}
	r.mu.Unlock()
	if len(extra.Queues) == 0 {
		return nil
	}
	return r.start(ctx, last+1, extra, 0)
}

// obstacles returns the dead jobs that may hold keys, and how far the clock should leap: 0 if no job is unfinished.
func (s *state) obstacles() (holders []*job, leap int64) {
	for _, j := range s.jobs {
		if j.is(impl.StateDead) && j.Key != "" && s.queues[j.queue].strict {
			holders = append(holders, j)
		}
		if !j.ended && j.state != impl.StateDead {
			leap = max(leap, leapMillis, j.until-s.millis)
		}
	}
	return holders, leap
}

// takeStock asks the database, and not the log, how often each CompleteTx took effect and which jobs are left.
func (r *run) takeStock(ctx context.Context) error {
	began := r.now()
	rows, _ := r.pool.Query(ctx, "SELECT job FROM crew.applied")
	written, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return err
	}
	audit, drain := traces.Op{Op: traces.Audit}, traces.Op{Op: traces.Drain}
	for _, j := range r.jobs {
		applied := len(slices.DeleteFunc(slices.Clone(written), func(job int64) bool { return job != j.Job }))
		if applied > 0 || j.committed {
			audit.Jobs = append(audit.Jobs, traces.Job{Job: j.Job, Applied: applied})
		}
	}
	var (
		id    int64
		state string
	)
	rows, _ = r.pool.Query(ctx, "SELECT id, state::text FROM braid.jobs WHERE state NOT IN ('completed', 'cancelled') ORDER BY id")
	if _, err := pgx.ForEachRow(rows, []any{&id, &state}, func() error {
		if r.byID[id] == nil {
			return fmt.Errorf("braid.jobs lists id %d, which was never stored", id)
		}
		drain.Jobs = append(drain.Jobs, traces.Job{Job: r.byID[id].Job, State: state})
		return nil
	}); err != nil {
		return err
	}
	r.record(audit, began)
	r.record(drain, r.now())
	return nil
}
