package crew

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/traces"
)

// gathering is how long single enqueues are held back, for the calls behind them to share the next commit.
const gathering = 15 * time.Millisecond

type producer struct {
	link
	client   *impl.Client
	together atomic.Bool
}

func (r *run) newProducer(ctx context.Context) (*producer, error) {
	p := &producer{}
	p.calling = func(of traces.Action, _ []any) func(bool) {
		if of == enqueueOne && p.together.Load() {
			time.Sleep(gathering)
		}
		return nil
	}
	p.lost = func(traces.Action) { r.record(traces.Op{Op: traces.Lose, Of: traces.Enqueue}, r.now()) }
	err := p.open(ctx, r.pool)
	p.client = newClient(p.pool)
	return p, err
}

func (r *run) enqueue(ctx context.Context, s traces.Step, number int) {
	p := r.producer
	p.together.Store(s.Together)
	p.lose(traces.Enqueue, s.Lost)
	p.lose(enqueueOne, s.Lost && !s.Together)
	if !s.Together {
		r.enqueueCall(ctx, s, number)
		return
	}
	var calls sync.WaitGroup
	for i := range s.Jobs {
		one := s
		one.Jobs = s.Jobs[i : i+1]
		calls.Go(func() { r.enqueueCall(ctx, one, number) })
	}
	calls.Wait()
}

func (r *run) enqueueCall(ctx context.Context, s traces.Step, number int) {
	op := traces.Op{Op: traces.Enqueue, Step: number, Queue: s.Queue}
	var jobs []impl.NewJob
	r.mu.Lock()
	for _, j := range s.Jobs {
		r.scripts[j.Job] = newScript(j)
		op.Jobs = append(op.Jobs, r.scripts[j.Job].described())
		jobs = append(jobs, impl.NewJob{
			Queue: cmp.Or(j.Queue, s.Queue), Kind: cmp.Or(j.Kind, plainKind), Args: strconv.AppendInt(nil, j.Job, 10), Key: j.Key, Priority: j.Priority,
			MaxAttempts: j.MaxAttempts, Timeout: time.Duration(j.Timeout) * time.Second, Delay: time.Duration(j.Delay) * time.Second,
		})
	}
	r.mu.Unlock()
	began := r.now()
	_, err := r.producer.client.Enqueue(ctx, jobs...)
	if op.Result, op.Text = resultOf(err); s.Lost && errors.Is(err, impl.ErrOutcomeUnknown) {
		op.Result, op.Text = traces.Unknown, ""
	}
	r.record(op, began)
}
