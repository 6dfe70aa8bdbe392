package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// moveQueue learns which jobs went, and in what order, by looking before and after. So nothing else may be under way.
func (c call) moveQueue(ctx context.Context, client *impl.Client) {
	if c.Client != 0 || c.anyTx(func(*callerTx) bool { return true }) {
		return
	}
	began := c.now()
	before, beforeErr := c.readJobs(ctx)
	moved, err := client.MoveQueue(ctx, c.From, c.Queue, nil)
	after, afterErr := c.readJobs(ctx)
	refused := errors.Is(err, impl.ErrInvalid)
	if refused {
		err = nil
	}
	queues := map[int64]string{}
	for _, j := range before {
		queues[j.ID] = j.Queue
	}
	packs, packsErr := c.latestPacks(ctx)
	slices.SortStableFunc(after, func(a, b listed) int {
		return cmp.Or(cmp.Compare(packs[a.ID], packs[b.ID]), cmp.Compare(a.LaneSeq, b.LaneSeq))
	})
	op := traces.Op{Op: traces.Move, Queue: c.Queue, Detail: moveDetail(moved, refused)}
	for _, j := range after {
		if j.Queue != queues[j.ID] {
			op.Jobs = append(op.Jobs, traces.Job{Job: j.number})
		}
	}
	c.record(op, began, cmp.Or(err, beforeErr, afterErr, packsErr))
}

// latestPacks returns the pack by which each job last entered a lane again. Packs are numbered as they are written.
func (c call) latestPacks(ctx context.Context) (packs map[int64]int64, err error) {
	err = c.pool.QueryRow(ctx, "SELECT coalesce(jsonb_object_agg(job_id, pack ORDER BY pack), '{}') FROM braid.reentries").Scan(&packs)
	return packs, err
}

func (o *Oracle) moveQueue(s traces.Step) []traces.Op {
	if s.Client != 0 || len(o.txs) > 0 {
		return nil
	}
	var moved []model.JobID
	var err error
	o.state, moved, err = o.state.MoveQueue(o.env, s.From, s.Queue)
	return []traces.Op{{Op: traces.Move, Queue: s.Queue, Jobs: o.named(moved), Detail: moveDetail(len(moved), err != nil)}}
}
