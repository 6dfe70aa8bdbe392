package impl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"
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
	// These are copied to each job, where they can be changed; see [NewJob].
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
	job := NewJob{
		Queue: k.Queue, Kind: k.Name, Priority: k.Priority, MaxAttempts: k.MaxAttempts, Timeout: k.Timeout, Unique: k.Unique,
	}
	if raw, ok := any(&args).(*json.RawMessage); ok {
		job.Args = *raw // Marshal would rewrite it
	} else {
		job.Args, job.err = json.Marshal(&args)
		job.encoded = job.Args
	}
	if k.Key != nil {
		job.Key = k.Key(args)
	}
	return job
}

// Handle returns the handler of this kind, for [Client.Work]. A nil result completes the job.
// An error fails the attempt and the job is retried; [Permanent], [RetryAfter], [Snooze] and
// [Wait] choose otherwise. The context ends when the job's time is up, when it is cancelled
// or its lease is lost, and when a stopping worker can wait no longer.
//
// Where A leaves a number's type open, it arrives as a [json.Number], so that no digit is lost.
func (k Kind[A]) Handle(handle func(context.Context, *Job[A]) error) Handler {
	h := Handler{queue: k.Queue, kind: k.Name, timeout: k.Timeout, retry: k.Retry, err: checkName("kind", k.Name)}
	if handle == nil {
		return h
	}
	decode := decoderFor(reflect.TypeFor[A]())
	h.run = func(ctx context.Context, raw *RawJob) error {
		job := &Job[A]{JobMeta: raw.JobMeta}
		if err := decode(raw.Args, &job.Args); err != nil {
			return fmt.Errorf("the arguments do not fit kind %q: %w", k.Name, err)
		}
		return handle(ctx, job)
	}
	return h
}

// Handler runs the jobs of one kind, or of one queue. [Kind.Handle] and [HandleQueue] make one.
type Handler struct {
	queue, kind string
	run         HandlerFunc
	timeout     time.Duration
	retry       func(attempt int, err error) time.Duration
	err         error
}

// HandleQueue returns a handler for every job of a queue whose kind has no handler of its own.
func HandleQueue(queue string, handle HandlerFunc) Handler {
	return Handler{queue: queue, run: handle}
}

func (h Handler) check() error {
	if h.run == nil {
		return errorf(ErrInvalid, "a handler has no function")
	}
	return errors.Join(h.err, checkName("queue", h.queue))
}

// HandlerFunc runs a job whose arguments are still JSON.
type HandlerFunc func(context.Context, *RawJob) error

// Middleware wraps every handler of a worker.
type Middleware func(next HandlerFunc) HandlerFunc
