package impl

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/producer"
	"github.com/braid/braid/impl/internal/worker"
)

// Kind is a sort of job whose arguments are an A, stored as JSON. Producers and workers share
// one package-level value. Only Name and Queue are required.
type Kind[A any] struct {
	// Name is stored with each job and picks its handler, so it must outlive the jobs that carry it.
	Name string
	// Queue is where New sends the jobs, and where Handle looks for them.
	Queue string
	// Key returns a job's ordering key; see [NewJob].
	Key func(A) string
	// These are copied to each job, where they can be changed; see [NewJob]. A job that was
	// enqueued with no MaxAttempts or Timeout gets those of the kind that handles it.
	Priority    int
	MaxAttempts int
	Timeout     time.Duration
	Unique      *Unique
	// Retry returns the delay after a failed attempt, counted from 1. The default is one
	// second, doubling up to an hour, with jitter.
	Retry func(attempt int, err error) time.Duration
}

// New returns a job to enqueue. If args cannot be encoded, the enqueue reports it.
func (k Kind[A]) New(args A) NewJob {
	j := NewJob{
		Queue: k.Queue, Kind: k.Name, Priority: k.Priority, MaxAttempts: k.MaxAttempts, Timeout: k.Timeout, Unique: k.Unique,
	}
	if raw, ok := any(&args).(*json.RawMessage); ok {
		j.Args = *raw // Marshal would rewrite it
	} else {
		j.Args, j.err = json.Marshal(&args)
		j.encoded = producer.SealOf(j.Args)
	}
	if k.Key != nil {
		j.Key = k.Key(args)
	}
	return j
}

// Handle returns the handler of this kind, for [Client.Work]. A nil result completes the job.
// An error fails the attempt and the job is retried; [Permanent], [RetryAfter], [Snooze] and
// [Wait] choose otherwise. The context ends when the job's time is up, when it is cancelled
// or its lease is lost, and when a stopping worker can wait no longer.
//
// Where A leaves a number's type open, it arrives as a [json.Number], so that no digit is lost.
func (k Kind[A]) Handle(handle func(context.Context, *Job[A]) error) Handler {
	options := job.Options{Kind: k.Name, MaxAttempts: k.MaxAttempts, Timeout: job.Duration(k.Timeout)}
	h := Handler{inner: worker.Handler{Queue: k.Queue, Options: options, Retry: k.Retry, Err: options.Check()}}
	if handle == nil {
		return h
	}
	typed := typedHandler[A]{k.Name, decoderFor(reflect.TypeFor[A]()), handle}
	h.run = typed.run
	h.inner.Run = func(ctx context.Context, claimed *job.Claimed) error {
		raw := rawJob(claimed) // stays on the stack, unlike one that middleware may keep
		return typed.run(ctx, &raw)
	}
	return h
}

type typedHandler[A any] struct {
	kind   string
	decode func(raw []byte, args any) error
	handle func(context.Context, *Job[A]) error
}

func (h typedHandler[A]) run(ctx context.Context, raw *RawJob) error {
	j := &Job[A]{JobMeta: raw.JobMeta}
	if err := h.decode(raw.Args, &j.Args); err != nil {
		return fmt.Errorf("the arguments do not fit kind %q: %w", h.kind, err)
	}
	return h.handle(ctx, j)
}
