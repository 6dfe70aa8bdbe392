package diagnose

import (
	"context"
	"fmt"
	"slices"

	"github.com/braid/braid/impl/internal/store"
)

// auditBatch is how many jobs one hold of the gate checks.
const auditBatch = 20

// audit checks the stored state against the specs' invariants.
func (d *doctor) audit(ctx context.Context) error {
	for lane := int64(-1); lane != 0; {
		found, next, err := d.store.AuditLanes(ctx, lane)
		if err != nil {
			return err
		}
		d.reportViolations(found)
		lane = next
	}
	sample, err := d.store.AuditSample(ctx)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(sample.Jobs, auditBatch) {
		found, err := d.store.AuditJobs(ctx, batch)
		if err != nil {
			return err
		}
		d.reportViolations(found)
	}
	for from := 0; from < len(sample.Keys); from += auditBatch {
		to := min(from+auditBatch, len(sample.Keys))
		found, err := d.store.AuditHolders(ctx, sample.Queues[from:to], sample.Keys[from:to])
		if err != nil {
			return err
		}
		d.reportViolations(found)
	}
	return nil
}

func (d *doctor) reportViolations(found []store.Violation) {
	for _, v := range found {
		if v.Job != 0 {
			v.Detail = fmt.Sprintf("job %d: %s", v.Job, v.Detail)
		}
		d.report(Finding{
			Cause: "invariant", Queue: v.Queue, Job: v.Job,
			Text:   fmt.Sprintf("%s is violated in queue %q, at %s.", v.Guarantee, v.Queue, v.Detail),
			Remedy: "Unless the tables were edited or restored in part, this is a bug in Braid. Keep a dump of the schema, and report it.",
		})
	}
}
