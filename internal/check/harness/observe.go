package harness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// A view is what the public views of the database show.
type view struct {
	jobs  map[int64]traces.Job
	lanes map[model.Lane]traces.Lane
	// snapshot is the server's, from just before they were read.
	snapshot string
}

func newView() *view { return &view{jobs: map[int64]traces.Job{}, lanes: map[model.Lane]traces.Lane{}} }

// apply adds an observation, in which a job with no state has gone.
func (v *view) apply(op traces.Op) {
	for _, j := range op.Jobs {
		if v.jobs[j.Job] = j; j.State == "" {
			delete(v.jobs, j.Job)
		}
	}
	for _, l := range op.Lanes {
		v.lanes[laneOf(l)] = l
	}
}

func laneOf(l traces.Lane) model.Lane {
	return model.Lane{Queue: l.Queue, Priority: l.Priority, Shard: l.Shard}
}

// observe records how the database differs from what was last seen.
func (c call) observe(ctx context.Context, seen *view) {
	began, before := c.now(), seen.snapshot
	// Under the same snapshot no transaction has ended, so the views have nothing new.
	if err := c.pool.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&seen.snapshot); err != nil || seen.snapshot == before {
		c.recordFailure(began, err)
		return
	}
	jobs, jobsErr := c.listJobs(ctx)
	lanes, lanesErr := c.listLanes(ctx)
	if err := cmp.Or(jobsErr, lanesErr); err != nil {
		c.recordFailure(began, err)
		return
	}
	op := traces.Op{Op: traces.Observe}
	gone := maps.Clone(seen.jobs)
	for _, j := range jobs {
		delete(gone, j.Job)
		if j = observed(j); j != seen.jobs[j.Job] {
			op.Jobs = append(op.Jobs, j)
		}
	}
	for _, job := range slices.Sorted(maps.Keys(gone)) {
		op.Jobs = append(op.Jobs, traces.Job{Job: job})
	}
	op.Lanes = slices.DeleteFunc(lanes, func(l traces.Lane) bool { return l == seen.lanes[laneOf(l)] })
	if len(op.Jobs)+len(op.Lanes) > 0 {
		seen.apply(op)
		c.record(op, began, nil)
	}
}

// observed keeps what is compared of a job: a shard only while it is in a lane,
// and the attempt only until it has ended.
func observed(j traces.Job) traces.Job {
	switch model.JobState(j.State) {
	case model.Ready, model.Running:
	case model.Completed, model.Cancelled:
		j.Shard, j.Attempt = 0, 0
	default:
		j.Shard = 0
	}
	return j
}

func (h *Harness) listJobs(ctx context.Context) ([]traces.Job, error) {
	rows, _ := h.pool.Query(ctx, `
		SELECT args::text::bigint, queue, state::text, coalesce(enqueue_shard, 0), attempt FROM braid.jobs ORDER BY 1`)
	jobs, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (j traces.Job, err error) {
		err = row.Scan(&j.Job, &j.Queue, &j.State, &j.Shard, &j.Attempt)
		return j, err
	})
	for i := 1; i < len(jobs); i++ {
		if jobs[i-1].Job == jobs[i].Job {
			return nil, fmt.Errorf("braid.jobs lists both %s and %s", jobs[i-1], jobs[i])
		}
	}
	return jobs, err
}

func (h *Harness) listLanes(ctx context.Context) ([]traces.Lane, error) {
	rows, _ := h.pool.Query(ctx, `
		SELECT queue, priority, enqueue_shard, next_seq, claim_seq
		FROM braid.queue_claim_heads JOIN braid.queue_enqueue_heads USING (queue, priority, enqueue_shard)
		ORDER BY 1, 2, 3`)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[traces.Lane])
}
