package worker

import (
	"context"
	"log/slog"

	"github.com/braid/braid/impl/internal/store"
)

const (
	// fireBatch stays under the 64 subtransactions that a backend keeps in memory: each schedule has one.
	fireBatch = 50
	// maxFireBatches gives Maintain as many schedules as it has rows of other sorts.
	maxFireBatches = maxBatches * dueBatch / fireBatch
)

// fire enqueues the jobs of one batch of schedules. It reports whether any moved on, and whether more may be due.
func (s *Steps) fire(ctx context.Context, listed []string, onFault func(store.Firing)) (moved, more bool, err error) {
	firings, err := s.store.FireSchedules(ctx, listed, fireBatch)
	if err != nil {
		return false, false, err
	}
	for _, f := range firings {
		moved = moved || f.Outcome != store.FiringWaiting
		switch f.Outcome {
		case store.FiringEnqueued:
			s.telemetry.Enqueued(ctx, f.Queue, 1)
		case store.FiringFailed:
			onFault(f)
		}
	}
	return moved, len(firings) == fireBatch, nil
}

// fireStored is Maintain's part. A schedule's fault is kept with it, and is no failure of the call.
func (s *Steps) fireStored(ctx context.Context) error {
	for range maxFireBatches {
		if moved, more, err := s.fire(ctx, nil, func(store.Firing) {}); !moved || !more {
			return err
		}
	}
	return nil
}

// keepFiring is a loop of its own, so that a tick which very many schedules share delays no rescue or promotion.
func (w *worker) keepFiring(ctx context.Context) {
	calls := w.retrier("fire schedules")
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.fireNow:
			calls.finish(ctx, func(ctx context.Context) error {
				more, err := w.fire(ctx)
				if more {
					w.fireNow.send()
				}
				return err
			})
		}
	}
}

func (w *worker) fire(ctx context.Context) (more bool, err error) {
	moved, more, err := w.steps.fire(ctx, w.listed, func(f store.Firing) { w.logScheduleFault(ctx, f.Name, f.Fault) })
	if moved && !more {
		w.dueSoon.send() // to learn when the next ticks are
	}
	if moved && !w.listening.Load() {
		w.pollNow.send()
	}
	return more, err
}

func (w *worker) logScheduleFault(ctx context.Context, name, fault string) {
	w.failures.log(ctx, w.logger, slog.LevelWarn, "braid: a schedule's job cannot be enqueued", "name", name, "error", fault)
}
