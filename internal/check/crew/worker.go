package crew

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

const (
	pollInterval = 200 * time.Millisecond
	// graceReads is most of the 5 seconds that a stop gives its last reports, in reads of the log.
	// A machine that is too slow for so many is too slow to blame a worker that gives up.
	graceReads = 400
	runLabel   = "crew"
)

// A worker is one call of Work. run.mu guards what changes.
type worker struct {
	*traces.Worker
	client int
	link   *link
	cancel context.CancelFunc

	stopped, killed, exited bool
	ignored                 bool   // whether a handler has ignored its context
	name                    string // as its claims give it
	cutOffAt                int64  // the last time at which it was
	readsAtStop             int64
}

// working reports whether it must claim jobs and do the upkeep. One that works until its queues are empty may be stopping.
func (w *worker) working() bool { return !w.stopped && !w.killed && !w.exited && !w.UntilEmpty }

func millis(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func (r *run) start(ctx context.Context, client int, config *traces.Worker, step int) error {
	w := &worker{Worker: config, client: client}
	w.link = &link{
		calling: func(of traces.Action, args []any) func(bool) { return r.noteClaim(w, of, args) },
		lost:    func(of traces.Action) { r.record(traces.Op{Op: traces.Lose, Client: client, Of: of}, r.now()) },
	}
	if err := w.link.open(ctx, r.pool); err != nil {
		return err
	}
	working, cancel := context.WithCancel(ctx)
	r.mu.Lock()
	w.cancel, r.workers = cancel, append(r.workers, w)
	r.mu.Unlock()
	r.record(traces.Op{Op: traces.Start, Client: client, Step: step, Worker: config}, r.now())
	go pprof.Do(working, pprof.Labels(runLabel, r.id), func(working context.Context) {
		defer cancel()
		r.exit(ctx, w, newClient(w.link.pool).Work(working, w.config(), r.handlers(ctx, w)...))
	})
	return nil
}

func (w *worker) config() impl.WorkConfig {
	config := impl.WorkConfig{
		Queues: w.Queues, Lease: millis(w.LeaseMillis), PollInterval: pollInterval,
		StopTimeout: cmp.Or(millis(w.StopMillis), time.Hour), MaxConnections: w.Connections, UntilEmpty: w.UntilEmpty,
	}
	if w.Periodic != "" {
		config.Periodic = []impl.Periodic{{
			Schedule: fmt.Sprint("@every ", millis(traces.PeriodMillis)), Job: impl.NewJob{Queue: w.Periodic, Kind: plainKind, Args: []byte("0")},
		}}
	}
	return config
}

// handlers names one queue for all the kinds, which a worker must also run in its others.
func (r *run) handlers(ctx context.Context, w *worker) (handlers []impl.Handler) {
	queues := slices.Sorted(maps.Keys(w.Queues))
	handleAs := func(kind string) impl.HandlerFunc {
		return func(jobCtx context.Context, j *impl.RawJob) error { return r.handle(ctx, jobCtx, w, kind, j) }
	}
	for name, kind := range kinds {
		kind.Queue = queues[0]
		handlers = append(handlers, kind.Handle(handleAs(name)))
	}
	if w.AnyKind {
		for _, queue := range queues {
			handlers = append(handlers, impl.HandleQueue(queue, handleAs(traces.Rare)))
		}
	}
	return handlers
}

// noteClaim ties a claim's token, which its receipts will bear, to the worker and to whether that hears the answer.
func (r *run) noteClaim(w *worker, of traces.Action, args []any) func(failed bool) {
	if of != traces.Claim {
		return nil
	}
	call := &claimCall{worker: w, began: r.now()}
	r.mu.Lock()
	defer r.mu.Unlock()
	const nameAt, tokenAt = 3, 4
	w.name, r.calls[args[tokenAt].(int64)] = args[nameAt].(string), call
	return func(failed bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		call.failed = call.failed || failed
	}
}

func (r *run) exit(ctx context.Context, w *worker, err error) {
	op, began := traces.Op{Op: traces.Exit, Client: w.client}, r.now()
	r.mu.Lock()
	if op.Result, op.Text = resultOf(err); err != nil {
		slow := r.reads.Load()-w.readsAtStop < graceReads
		if op.Result = traces.Broken; w.cutOffAt > 0 || w.StopMillis > 0 && (w.ignored || slow) {
			op.Result = traces.Refused
		}
	}
	r.mu.Unlock()
	_ = r.catchUp(ctx) // the next wait meets the same error
	r.record(op, began)
	r.mu.Lock()
	defer r.mu.Unlock()
	w.exited = true
}

// signal stops, kills or revives a worker, unless that has been done.
func (r *run) signal(w *worker, action traces.Action, step int) {
	began := r.now()
	r.mu.Lock()
	switch {
	case action == traces.Stop && !w.stopped:
		w.stopped, w.readsAtStop = true, r.reads.Load()
		w.cancel()
	case action == traces.Kill && !w.killed:
		w.killed, w.cutOffAt = true, began
		for _, a := range r.attempts {
			a.orphaned = a.orphaned || a.call.worker == w
		}
		w.link.cut()
	case action == traces.Revive && w.killed:
		w.killed, w.cutOffAt = false, began
		w.link.mend()
	default:
		action = ""
	}
	r.mu.Unlock()
	if action != "" {
		r.record(traces.Op{Op: action, Client: w.client, Step: step}, began)
	}
}

// presence is what the worker should say of itself.
func (w *worker) presence() presence {
	p := presence{Queues: slices.Sorted(maps.Keys(w.Queues)), Kinds: []string{traces.Brisk, plainKind, traces.Timed}}
	if w.AnyKind {
		p.AnyKind = p.Queues
	}
	return p
}

type presence struct{ Queues, Kinds, AnyKind []string }

func (p presence) String() string {
	return fmt.Sprint(slices.Sorted(slices.Values(p.Queues)), slices.Sorted(slices.Values(p.Kinds)), slices.Sorted(slices.Values(p.AnyKind)))
}

// leftBehind says what the workers, which have all returned, have left running.
func (r *run) leftBehind() string {
	for _, w := range r.workers {
		if w.link.connections() > 0 {
			return fmt.Sprintf("worker %d has returned, and left a connection open", w.client)
		}
	}
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a buffer takes all
	if bytes.Contains(profile.Bytes(), fmt.Appendf(nil, "%q:%q", runLabel, r.id)) {
		return "the workers have returned, and left a goroutine running"
	}
	return ""
}
