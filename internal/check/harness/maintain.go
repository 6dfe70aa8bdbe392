package harness

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

// A survey is what prune's check found in a slot.
type survey struct {
	slot       int
	census     *string
	stragglers []int64
}

// maintain runs maintenance, or one part of it. The client offers only the whole,
// so the parts call the SQL as the client does.
func (c call) maintain(ctx context.Context, client *impl.Client) {
	began := c.now()
	switch c.Do {
	case traces.Maintain:
		m, err := client.Maintain(ctx)
		c.record(traces.Op{Op: traces.Rescue, Jobs: byID(m.Rescued)}, began, err)
		c.record(traces.Op{Op: traces.Promote, Jobs: byID(m.Promoted)}, began, nil)
		if m.Pruned > 0 {
			c.record(traces.Op{Op: traces.Prune, Text: "pruned"}, began, nil)
		}
	case traces.Promote:
		var ids []int64
		err := c.sqlStep(ctx, "SELECT jobs FROM braid.run_due('promote', 500, 0)", nil, &ids)
		c.record(traces.Op{Op: traces.Promote, Jobs: byID(ids)}, began, err)
	case traces.Rotate:
		var rotated bool
		if err := c.sqlStep(ctx, "SELECT braid.rotate()", nil, &rotated); rotated || err != nil {
			c.record(traces.Op{Op: traces.Rotate}, began, err)
		}
	case traces.Prune:
		for slot := range ringSlots {
			c.truncate(ctx, c.survey(ctx, slot))
		}
	case traces.PruneCheck:
		for slot := range ringSlots {
			found := c.survey(ctx, slot)
			c.change(func() { c.surveys[slot] = found })
		}
	case traces.PruneTruncate:
		var surveys [ringSlots]survey
		c.change(func() { surveys, c.surveys = c.surveys, surveys })
		for _, s := range surveys {
			c.truncate(ctx, s)
		}
	}
}

func (c call) survey(ctx context.Context, slot int) survey {
	s := survey{slot: slot}
	began := c.now()
	c.recordFailure(began, c.sqlStep(ctx, "SELECT * FROM braid.prune_check($1)", []any{slot}, &s.census, &s.stragglers))
	return s
}

func (c call) truncate(ctx context.Context, s survey) {
	if s.census == nil {
		return
	}
	op, began := traces.Op{Op: traces.Prune}, c.now()
	err := c.sqlStep(ctx, "SELECT braid.prune($1, $2, $3)", []any{s.slot, s.census, s.stragglers}, &op.Text)
	if op.Text != "pruned" {
		op.Result = traces.Refused
	}
	c.record(op, began, err)
}

func (h *Harness) sqlStep(ctx context.Context, sql string, args []any, dest ...any) error {
	options := pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT braid.open_step()"}
	return pgx.BeginTxFunc(ctx, h.pool, options, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql, args...).Scan(dest...) })
}
