package crew

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

const (
	plainKind          = "job"
	defaultMaxAttempts = 25
	// The delays differ, so that one cannot pass for another.
	snoozeFor, retryAfter, waitFor = 60 * time.Millisecond, 70 * time.Millisecond, 300 * time.Millisecond
)

func briskBackoff(attempt int, _ error) time.Duration { return millis(50 * attempt) }

var kinds = map[string]impl.Kind[json.RawMessage]{
	"":           {Name: plainKind},
	traces.Brisk: {Name: traces.Brisk, MaxAttempts: 3, Retry: briskBackoff},
	traces.Timed: {Name: traces.Timed, MaxAttempts: 4, Retry: briskBackoff, Timeout: 100 * time.Millisecond},
}

// A handling is one call of a handler. Its op says what it asks the worker to store.
type handling struct {
	*run
	*attempt
	raw *impl.RawJob
	op  traces.Op
}

// handle acts out the job's script. ctx is the run's, and jobCtx the handler's.
func (r *run) handle(ctx, jobCtx context.Context, w *worker, kind string, raw *impl.RawJob) error {
	began := r.now()
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	h := r.beginHandling(w, raw)
	if h == nil {
		r.record(traces.Op{Op: traces.Note, Client: w.client, Result: traces.Broken, Text: fmt.Sprintf("a handler got job %s, which was not claimed", raw.Args)}, began)
		return nil
	}
	told := h.name
	told.Kind, told.MaxAttempts = kind, raw.MaxAttempts
	if deadline, limited := jobCtx.Deadline(); limited && time.Until(deadline) <= raw.Timeout {
		told.TimeoutMillis = raw.Timeout.Milliseconds()
	}
	h.op = traces.Op{Op: traces.Handle, Client: w.client, Queue: raw.Queue, Jobs: []traces.Job{told}}
	defer func() {
		r.record(h.op, began)
		r.mu.Lock()
		defer r.mu.Unlock()
		h.running = false
	}()
	for {
		h.op.Act = h.nextAct()
		holds := h.op.Act == traces.Holds || h.op.Act == traces.Ignores
		released := !holds || h.hold(ctx, jobCtx)
		if h.op.Cause = causeOf(jobCtx); !holds || !released {
			return h.finish(ctx)
		}
	}
}

// beginHandling finds the claim that a handler was called for.
func (r *run) beginHandling(w *worker, raw *impl.RawJob) *handling {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range slices.Backward(r.attempts) {
		if a.job.id == raw.ID && a.call.worker == w && a.name.Attempt == raw.Attempt {
			a.handled, a.running = true, true
			return &handling{run: r, attempt: a, raw: raw}
		}
	}
	return nil
}

func (h *handling) nextAct() (act traces.Act) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.job.acts) == 0 {
		return traces.Succeeds
	}
	act, h.job.acts = h.job.acts[0], h.job.acts[1:]
	return act
}

func (h *handling) hold(ctx, jobCtx context.Context) (released bool) {
	holding := func(act traces.Act) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.holding, h.call.worker.ignored = act, h.call.worker.ignored || act == traces.Ignores
	}
	holding(h.op.Act)
	defer holding("")
	if h.op.Act == traces.Ignores {
		jobCtx = ctx
	}
	select {
	case <-h.job.released:
		return true
	case <-jobCtx.Done():
	case <-ctx.Done():
	}
	return false
}

func causeOf(ctx context.Context) traces.Cause {
	switch {
	case ctx.Err() == nil:
		return ""
	case errors.Is(context.Cause(ctx), impl.ErrLeaseLost):
		return traces.LeaseLost
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return traces.TimedOut
	}
	return traces.Stopping
}

// finish does the last act.
func (h *handling) finish(ctx context.Context) error {
	failure := fmt.Errorf("job %d fails attempt %d", h.name.Job, h.name.Attempt)
	switch h.op.Act {
	case traces.Succeeds:
		h.asks(traces.AsComplete, 0, "")
		return nil
	case traces.RetriesSoon:
		h.asks(traces.AsRetry, retryAfter, failure.Error())
		return impl.RetryAfter(failure, retryAfter)
	case traces.Snoozes:
		h.asks(traces.AsSnooze, snoozeFor, "")
		return fmt.Errorf("wrapped: %w", impl.Snooze(snoozeFor))
	case traces.Dies:
		h.asks(traces.AsDead, 0, failure.Error())
		return impl.Permanent(failure)
	case traces.Panics:
		panic(h.fails(failure))
	case traces.Goexits:
		h.asks(traces.AsRetry, h.backoff, "Goexit")
		runtime.Goexit()
	case traces.Waits:
		return h.awaitCallback(ctx, failure)
	case traces.Commits, traces.RollsBack:
		return h.completeTx(ctx, failure)
	}
	return h.fails(failure)
}

func (h *handling) asks(way traces.Way, delay time.Duration, text string) {
	h.op.As, h.op.Millis, h.op.Error = way, delay.Milliseconds(), text
}

// fails asks for a retry after the kind's backoff.
func (h *handling) fails(err error) error {
	delay := h.backoff
	if retry := kinds[h.job.Kind].Retry; retry != nil {
		delay = retry(h.name.Attempt, err)
	}
	h.asks(traces.AsRetry, delay, err.Error())
	return err
}

func (h *handling) awaitCallback(ctx context.Context, failure error) error {
	token, err := h.client.Callback(ctx, h.raw.Lease)
	if err != nil {
		h.op.Act, h.op.Text = traces.Fails, err.Error()
		return h.fails(failure)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.token = token
	h.asks(traces.AsWait, waitFor, "")
	return impl.Wait(waitFor)
}

// completeTx fails if the lease is lost, or if the machine is so slow that the server ends the transaction.
func (h *handling) completeTx(ctx context.Context, failure error) error {
	tx, err := h.pool.Begin(ctx)
	if err == nil {
		defer func() { _ = tx.Rollback(ctx) }() // it may have ended
		_, err = tx.Exec(ctx, "INSERT INTO crew.applied VALUES ($1)", h.name.Job)
		err = cmp.Or(err, h.client.CompleteTx(ctx, tx, h.raw.Lease))
	}
	if err == nil && h.op.Act == traces.RollsBack {
		h.asks(traces.AsRetry, h.backoff, "did not commit")
		return nil
	}
	if err == nil {
		if err = tx.Commit(ctx); err != nil {
			h.op.Result = traces.Unknown
		}
	}
	if err != nil {
		h.op.Act, h.op.Text = traces.Fails, err.Error()
		return h.fails(failure)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.job.committed = true
	h.asks(traces.AsComplete, 0, "")
	return nil
}
