package crew

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

// do carries out a step. An error ends the run.
func (r *run) do(ctx context.Context, s traces.Step, number int) error {
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	w, j := r.worker(s.Client), r.numbered(s.Job)
	r.mu.Unlock()
	call, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	switch {
	case s.Do == traces.Start && w == nil:
		return r.start(ctx, s.Client, s.Worker, number)
	case s.Do == traces.Tick:
		return r.tick(ctx, int64(s.Seconds)*1000+int64(s.Millis), number)
	case s.Do == traces.Settle:
		return r.settle(ctx, number)
	case s.Do == traces.KeepFinished && len(r.workers) == 0:
		r.keepsFinished = s.Seconds > 0
		return r.client.SetKeepFinished(call, time.Duration(s.Seconds)*time.Second)
	case s.Do == traces.Enqueue:
		r.enqueue(call, s, number)
	case s.Do == traces.Release:
		r.release(s.Job)
	case s.Do == traces.SetShards, s.Do == traces.SetLimits, (s.Do == traces.SetQueue || s.Do == traces.Tune) && len(r.workers) == 0:
		r.set(call, s, number)
	case s.Do == traces.Lose && w != nil:
		w.link.lose(s.Of, true)
	case (s.Do == traces.Stop || s.Do == traces.Kill || s.Do == traces.Revive) && w != nil:
		r.signal(w, s.Do, number)
	case s.Do == traces.Cancel && j != nil:
		r.remove(j, traces.Cancel, number, func() error { return r.client.Cancel(call, j.id) })
	case s.Do == traces.Callback && j != nil:
		r.answer(call, j, s.As, number)
	}
	return nil
}

func resultOf(err error) (result traces.Result, text string) {
	switch {
	case err == nil:
		return traces.OK, ""
	case errors.Is(err, impl.ErrNotFound), errors.Is(err, impl.ErrWrongState), errors.Is(err, impl.ErrInvalid):
		return traces.Refused, err.Error()
	}
	return traces.Broken, err.Error()
}

func (r *run) set(ctx context.Context, s traces.Step, number int) {
	op := traces.Op{Op: s.Do, Step: number, Queue: s.Queue, Width: s.Width, Strict: s.Strict, MoveOn: s.MoveOn, Rate: int(s.Rate), Burst: s.Burst, Limits: s.Limits}
	began, q := r.now(), r.queues[s.Queue]
	op.Result, op.Text = resultOf(r.client.UpdateQueue(ctx, s.Queue, func(settings *impl.QueueSettings) {
		switch s.Do {
		case traces.SetShards:
			settings.Width = s.Width
		case traces.SetQueue:
			settings.Strict, settings.MoveOn, q.strict = s.Strict, s.MoveOn, s.Strict
		case traces.SetLimits:
			SetLimits(settings, s.Limits)
		default:
			settings.RateLimit, settings.RateBurst = s.Rate, s.Burst
			q.rate, q.burst, q.tokens = int64(s.Rate), int64(s.Burst), int64(s.Burst)*1000
		}
	}))
	if s.Do == traces.SetLimits && op.Result == traces.OK {
		q.limits = s.Limits
	}
	r.record(op, began)
}

// release lets a job's holds pass from now on, or with 0 those of every job so far.
func (r *run) release(number int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.scripts {
		if (number == 0 || number == s.Job) && !s.isReleased() {
			close(s.released)
		}
	}
}

// remove cancels or discards a job.
func (r *run) remove(j *job, action traces.Action, number int, call func() error) {
	op, began := traces.Op{Op: action, Step: number, Jobs: []traces.Job{{Job: j.Job}}}, r.now()
	op.Result, op.Text = resultOf(call())
	r.record(op, began)
	r.mu.Lock()
	defer r.mu.Unlock()
	j.ended = j.ended || op.Result == traces.OK
}

var answers = map[traces.Way]string{
	traces.AsComplete: "SELECT braid.complete_callback($1)",
	traces.AsFail:     "SELECT braid.fail_callback($1, 'the callback failed')",
	traces.AsResume:   "SELECT braid.resume_callback($1)",
}

// answer answers a job's latest token. It does so in SQL, which leaves it to the workers to apply.
func (r *run) answer(ctx context.Context, j *job, way traces.Way, number int) {
	r.mu.Lock()
	asked := slices.DeleteFunc(slices.Clone(j.attempts), func(a *attempt) bool { return a.token == "" })
	r.mu.Unlock()
	if len(asked) == 0 {
		return
	}
	a, accepted := asked[len(asked)-1], false
	op, began := traces.Op{Op: traces.Callback, Step: number, As: way, Jobs: []traces.Job{a.name}}, r.now()
	if op.Result, op.Text = resultOf(r.pool.QueryRow(ctx, answers[way], a.token).Scan(&accepted)); op.Result == traces.OK && !accepted {
		op.Result = traces.Refused
	}
	r.record(op, began)
	r.mu.Lock()
	defer r.mu.Unlock()
	a.answered = a.answered || accepted
}
