package impl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The outcomes of an attempt that did not complete, as the SQL names them.
const (
	outcomeRetried = "retried"
	outcomeSnoozed = "snoozed"
	outcomeDead    = "dead"
	outcomeWaiting = "waiting"
)

// verdict is an error that says what is to become of its job.
type verdict struct {
	error
	outcome string
	delay   time.Duration
}

func (v *verdict) Unwrap() error { return v.error }

// Permanent marks a failure that no retry can mend: the job is dead at once. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &verdict{err, outcomeDead, 0}
}

// RetryAfter fails the attempt and sets the delay before the next, as a Retry-After header might.
// It returns nil for nil.
func RetryAfter(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &verdict{err, outcomeRetried, delay}
}

// Snooze schedules the job again after a delay, without using up an attempt.
func Snooze(delay time.Duration) error {
	return &verdict{fmt.Errorf("snoozed for %s", delay), outcomeSnoozed, delay}
}

// Wait leaves the job waiting, holding no worker, until the token from [Client.Callback] is
// answered. If no answer comes within timeout, the job is rescued, which uses up an attempt.
func Wait(timeout time.Duration) error {
	return &verdict{fmt.Errorf("waiting up to %s for a callback", timeout), outcomeWaiting, timeout}
}

// isFailure reports whether a handler's result counts against its job.
func isFailure(err error) bool {
	v, ok := errors.AsType[*verdict](err)
	return err != nil && (!ok || v.outcome == outcomeRetried || v.outcome == outcomeDead)
}

// Fail ends an attempt with what a handler would have returned. An ordinary error is kept with the
// job, which is retried after the default backoff, or is dead if this was its last attempt.
func (c *Client) Fail(ctx context.Context, lease Lease, cause error) error {
	if cause == nil {
		return failed("fail", errorf(ErrInvalid, "the cause is nil; call Complete for a job that succeeded"))
	}
	lost, err := c.fail(ctx, []failure{newFailure(lease, cause)})
	return failed("fail", cmp.Or(err, lostError(lost)))
}

// failure is an attempt's end as braid.fail takes it.
type failure struct {
	Lease
	outcome string
	delayUS int64 // negative for the default backoff
	text    string
}

func newFailure(lease Lease, cause error) failure {
	// fmt survives an Error method that panics, such as a nil pointer's.
	f := failure{Lease: lease, outcome: outcomeRetried, delayUS: -1, text: storableText(fmt.Sprint(cause))}
	if v, ok := errors.AsType[*verdict](cause); ok {
		f.outcome, f.delayUS = v.outcome, min(max(v.delay, 0), maxDuration).Microseconds()
	}
	return f
}

func (c *Client) fail(ctx context.Context, failures []failure) (lost []Lease, err error) {
	if len(failures) == 0 {
		return nil, nil
	}
	slices.SortFunc(failures, func(a, b failure) int { return byPlace(a.Lease, b.Lease) })
	var (
		leases                                []Lease
		lanes, seqs, receipts, tokens, delays []int64
		outcomes, texts                       []string
	)
	for _, f := range failures {
		if err := f.check(); err != nil {
			return nil, err
		}
		leases, lanes, seqs = append(leases, f.Lease), append(lanes, f.lane), append(seqs, f.seq)
		receipts, tokens = append(receipts, f.lastSeq), append(tokens, f.token)
		outcomes, delays, texts = append(outcomes, f.outcome), append(delays, f.delayUS), append(texts, f.text)
	}
	lost, err = c.decide(ctx, leases, `SELECT * FROM braid.fail($1, $2, $3, $4, $5, $6, $7)`,
		[]any{lanes, seqs, receipts, tokens, outcomes, delays, texts})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(lost, byPlace)
	for _, f := range failures {
		if _, isLost := slices.BinarySearchFunc(lost, f.Lease, byPlace); isLost {
			continue
		}
		if f.last && f.outcome == outcomeRetried {
			f.outcome = outcomeDead
		}
		c.telemetry.Finished(ctx, f.queue, f.outcome, 1)
	}
	return lost, nil
}
