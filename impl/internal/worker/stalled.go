package worker

import (
	"context"
	"time"
)

const stallCheckEvery = 5 * time.Second

// keepEndingStalls frees the locks of clients that vanished in the middle of a step.
// It is a loop of its own because the rest of upkeep may be waiting for those locks.
func (w *worker) keepEndingStalls(ctx context.Context) {
	calls := w.retrier("end stalled sessions")
	for sleep(ctx, stallCheckEvery, nil) {
		calls.finish(ctx, func(ctx context.Context) error {
			ended, err := w.store.EndStalledSteps(ctx)
			if ended > 0 {
				w.logger.WarnContext(ctx, "braid: ended sessions whose clients fell silent before a commit", "count", ended)
			}
			return err
		})
	}
}
