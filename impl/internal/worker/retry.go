package worker

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// firstPatience is how long a worker's call may take before its connection counts as hung.
	// It doubles each time it runs out, so that a step which is only slow gets through.
	firstPatience = 5 * time.Second
	maxPatience   = 10 * time.Minute
	firstPause    = 50 * time.Millisecond
	maxPause      = time.Second
	throttleEvery = 30 * time.Second
	// An outage fails every task and every attempt at once, for one reason.
	callLogBurst    = 2
	attemptLogBurst = 5
)

// retrier carries one of a worker's loops through the database's failures, with no busy loop and few log lines.
type retrier struct {
	worker   *worker
	task     string
	patience time.Duration
	turns    chan struct{} // if set, bounds the calls at once of all who share it
	loggedAt time.Time
}

func (w *worker) retrier(task string) *retrier {
	return &retrier{worker: w, task: task, patience: firstPatience}
}

// do calls try until it succeeds, which it reports, or until ctx ends. Each call runs under callCtx.
func (r *retrier) do(ctx, callCtx context.Context, try func(context.Context) error) bool {
	patience, logged := r.patience, false
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, maxPause) {
		timedOut, err := r.once(ctx, callCtx, patience, try)
		if err == nil {
			if logged {
				r.worker.outages.log(ctx, r.worker.logger, slog.LevelInfo, "braid: recovered", "task", r.task)
			}
			return true
		}
		if ctx.Err() != nil {
			break
		}
		if timedOut {
			// The other connections took the same path. But a server that is only slow is made
			// slower by each wave of logins, so this is rare, and never for a heartbeat's short wait.
			if patience >= firstPatience && r.worker.resets.allow() {
				r.worker.store.DropConnections()
			}
			patience = min(2*patience, maxPatience)
		}
		if time.Since(r.loggedAt) >= throttleEvery && r.worker.outages.log(ctx, r.worker.logger, slog.LevelWarn,
			"braid: the database call failed; retrying", "task", r.task, "error", err) {
			logged, r.loggedAt = true, time.Now()
		}
		sleep(ctx, pause/2+rand.N(pause/2), nil)
	}
	return false
}

// once starts to count the time only when it has its turn.
func (r *retrier) once(ctx, callCtx context.Context, patience time.Duration, try func(context.Context) error) (timedOut bool, err error) {
	if r.turns != nil {
		select {
		case r.turns <- struct{}{}:
			defer func() { <-r.turns }()
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	bounded, cancel := context.WithTimeout(callCtx, patience)
	defer cancel()
	err = try(bounded)
	return bounded.Err() != nil, err
}

// finish is do for a call that a stop lets run to its end, for a while. Cancelling it would cost
// its connection and send a cancel request, on which some versions of PgBouncer exit.
func (r *retrier) finish(ctx context.Context, try func(context.Context) error) {
	callCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		sleep(callCtx, stopGrace, nil)
		cancel()
	})()
	r.do(ctx, callCtx, try)
}

// throttle lets one event through every throttleEvery.
type throttle struct{ next atomic.Pointer[time.Time] }

func (t *throttle) allow() bool {
	now, next := time.Now(), t.next.Load()
	return (next == nil || now.After(*next)) && t.next.CompareAndSwap(next, new(now.Add(throttleEvery)))
}

// logBudget lets a burst of lines through, and then one a second.
type logBudget struct {
	burst int

	mu       sync.Mutex
	fullAt   time.Time
	unlogged int
}

// log reports whether it wrote the line, which also counts those held back since the last.
func (b *logBudget) log(ctx context.Context, logger *slog.Logger, level slog.Level, message string, args ...any) bool {
	unlogged, ok := b.spend()
	if ok {
		logger.Log(ctx, level, message, append(args, "unlogged", unlogged)...)
	}
	return ok
}

func (b *logBudget) spend() (unlogged int, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	debt := max(b.fullAt.Sub(now), 0)
	if debt > time.Duration(b.burst-1)*time.Second {
		b.unlogged++
		return 0, false
	}
	unlogged, b.unlogged, b.fullAt = b.unlogged, 0, now.Add(debt+time.Second)
	return unlogged, true
}

// signal wakes one sleeper. Several sends before it wakes count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for d or for wake, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake signal) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
