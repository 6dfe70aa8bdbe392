package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// control comes last, since every step looks for changes once one has been written.
func (w *workload) control(ctx context.Context) {
	// A move of one job waits for its row, where that of a queue gives way.
	moving := newJob(w.q2, "m", 9)
	moving.Unique = &impl.Unique{UntilEnded: true}
	ids, leases := w.start(ctx, moving)
	w.failAll(ctx, leases, impl.Snooze(time.Minute))
	w.must(w.client.Move(ctx, ids[0], w.q1))
	w.clear(ctx)

	ids, leases = w.start(ctx, newJob(w.q1, "a", 9), newJob(w.q1, "b", 9))
	edit := newJob(w.q1, "", 9)
	edit.Delay, edit.Unique = time.Minute, &impl.Unique{Replace: true}
	w.note(w.client.Enqueue(ctx, edit, newJob(w.q1, "", 9), newJob(w.q1, "", 9)))
	ready := w.ids[3:]

	tx, err := w.pool.Begin(ctx)
	w.must(err)
	defer func() { _ = tx.Rollback(ctx) }()
	_, err = tx.Exec(ctx, "SELECT watch.report('caller''s row', NULL, false, false)")
	w.must(err)
	_, err = w.client.EnqueueTx(ctx, tx, edit)
	w.must(errors.Join(err, w.client.CancelTx(ctx, tx, ids[0]), w.client.CancelTx(ctx, tx, ready[0])))
	// Every job now has a flag to be probed for.
	_, err = tx.Exec(ctx, "SELECT watch.pg_advisory_xact_lock_shared(braid.lock_space(), braid.job_flag(n)) FROM generate_series(0, 126) n")
	w.must(err)

	w.must(w.client.Complete(ctx, leases[1]))
	w.must(w.client.Cancel(ctx, ready[1]))
	_, leases = w.start(ctx, newJob(w.q1, "", 9))
	w.must(pgx.BeginFunc(ctx, w.pool, func(tx pgx.Tx) error { return w.client.CompleteTx(ctx, tx, leases[0]) }))
	w.must(tx.Commit(ctx))
	_, err = w.client.Counts(ctx, w.q1)
	w.must(err)
	w.ids = nil
}
