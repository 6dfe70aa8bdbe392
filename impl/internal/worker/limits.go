package worker

import (
	"cmp"
	"context"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/store"
)

// fillIn gives a job the handler's limits where its producer set none, as braid.with_limits does.
func (h *Handler) fillIn(j *job.Claimed) {
	if j.DefaultAttempts && h.MaxAttempts > 0 {
		j.MaxAttempts, j.Lease.Last = h.MaxAttempts, j.Attempt >= h.MaxAttempts
	}
	j.Timeout = cmp.Or(j.Timeout, h.Timeout)
}

// declareLimits tells the database the same, for the attempts that it must judge.
func (w *worker) declareLimits(ctx context.Context) error {
	kinds := store.KindLimits{}
	for kind, h := range w.byKind {
		kinds[kind] = map[string]job.Options{"": h.Options}
	}
	limited := false
	for _, h := range w.config.Handlers {
		limited = limited || h.MaxAttempts > 0 || h.Timeout > 0
		if h.Kind != "" && h.Options != kinds[h.Kind][""] {
			kinds[h.Kind][h.Queue] = h.Options
		}
	}
	if !limited {
		return nil
	}
	return w.store.DeclareLimits(ctx, w.name, kinds)
}
