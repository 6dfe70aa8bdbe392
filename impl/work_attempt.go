package impl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// unknownKindDelay keeps a job that this worker cannot run from spinning while it waits for one that can.
const unknownKindDelay = 5 * time.Second

var (
	errStopping    = errors.New("the worker is stopping")
	errGoexit      = errors.New("the handler called runtime.Goexit")
	errUncommitted = errors.New("the handler called CompleteTx and returned nil, but that transaction did not commit")
)

// attempt is a job that a worker has claimed and not yet reported.
type attempt struct {
	loop      *queueLoop
	handler   *Handler
	job       *RawJob
	lease     Lease // the handler may change its job
	ctx       context.Context
	cancel    context.CancelCauseFunc
	inTx      atomic.Bool
	failure   *failure // nil if it completed
	keepsRoom bool

	renewedAt time.Time // the heartbeat's own
	index     int       // guarded, as standing is, by attempts.mu
	standing  standing
}

func (a *attempt) init(ctx context.Context, q *queueLoop, job *RawJob) {
	job.Lease.inTx = &a.inTx
	a.loop, a.job, a.lease, a.handler = q, job, job.Lease, q.handler(job.Kind)
	// The worker cancels its attempts itself, which is cheaper than registering each with a parent.
	a.ctx, a.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if a.handler == nil {
		a.fail(Snooze(unknownKindDelay))
		if w := q.worker; w.unknown.allow() {
			w.client.logger.WarnContext(ctx, "braid: no handler for this kind; leaving its jobs to other workers",
				"queue", job.Queue, "kind", job.Kind)
		}
	}
}

func (a *attempt) fail(cause error) { a.failure = new(newFailure(a.lease, cause)) }

func (a *attempt) run() {
	w, job := a.loop.worker, a.job
	id, kind, number := job.ID, job.Kind, job.Attempt
	ctx, span := w.client.telemetry.StartRun(a.ctx, job.Queue, kind, id, job.Shard, job.Metadata)
	if limit := cmp.Or(job.Timeout, a.handler.timeout); limit > 0 {
		limited := &lazyDeadline{parent: ctx, at: time.Now().Add(limit)}
		defer limited.stop()
		ctx = limited
	}

	err := errGoexit
	defer func() {
		if p := recover(); p != nil {
			err = panicError(p)
		}
		if isFailure(err) {
			w.client.noticeDemotion(err)
			span.End(ctx, errors.New(fmt.Sprint(err)))
			level, message := slog.LevelWarn, "braid: the attempt failed"
			if errors.Is(context.Cause(a.ctx), ErrLeaseLost) {
				level, message = slog.LevelInfo, "braid: the attempt was cancelled or rescued"
			}
			w.failures.log(ctx, w.client.logger, level, message,
				"queue", a.lease.queue, "kind", kind, "job", id, "attempt", number, "error", err)
		} else {
			span.End(ctx, nil)
		}
		a.finish(err)
	}()
	panicked, err := a.call(ctx)
	if err == nil {
		return
	}
	if _, decided := errors.AsType[*verdict](err); decided {
		return
	}
	if !panicked && errors.Is(context.Cause(a.ctx), errStopping) {
		err = Snooze(0)
	} else if a.handler.retry != nil {
		err = RetryAfter(err, a.handler.retry(number, err))
	}
}

// call turns the handler's panic into an error, which the kind's retry policy then sees.
func (a *attempt) call(ctx context.Context) (panicked bool, err error) {
	defer func() {
		if p := recover(); p != nil {
			panicked, err = true, panicError(p)
		}
	}()
	return false, a.handler.run(ctx, a.job)
}

// panicError cuts the value short, so that the stack fits in what is kept of an error.
func panicError(p any) error {
	return fmt.Errorf("panic: %.500s\n%s", fmt.Sprint(p), debug.Stack())
}

func (a *attempt) finish(err error) {
	a.cancel(nil)
	w := a.loop.worker
	box := w.reports
	if err == nil && a.inTx.Load() {
		// Recorded only if the transaction's own outcome is not there to beat it, so there is no hurry.
		err, box = errUncommitted, w.confirmations
	}
	if err != nil {
		a.fail(err)
	}
	// A job that holds its key keeps its room until it is reported: a claim made any sooner
	// would only park the key's next job.
	keepsRoom := a.lease.heldKey != "" && box == w.reports
	a.keepsRoom = keepsRoom
	if w.active.submit(a, box.attempts) && !keepsRoom {
		a.leave()
	}
}

// leave gives back the attempt's room.
func (a *attempt) leave() {
	a.loop.free()
	if a.lease.heldKey != "" {
		a.loop.wake.send() // the key's next job may be ready now
	}
}
