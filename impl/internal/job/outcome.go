package job

import (
	"errors"
	"fmt"
	"time"
)

// The outcomes of an attempt that did not complete, as the SQL names them.
const (
	Retried = "retried"
	Snoozed = "snoozed"
	Dead    = "dead"
	Waiting = "waiting"
)

// verdict is an error that says what is to become of its job.
type verdict struct {
	error
	outcome string
	delay   time.Duration
}

func (v *verdict) Unwrap() error { return v.error }

func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &verdict{err, Dead, 0}
}

func RetryAfter(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &verdict{err, Retried, delay}
}

func Snooze(delay time.Duration) error {
	return &verdict{fmt.Errorf("snoozed for %s", delay), Snoozed, delay}
}

func Wait(timeout time.Duration) error {
	return &verdict{fmt.Errorf("waiting up to %s for a callback", timeout), Waiting, timeout}
}

// verdictOf outlasts a handler's error whose Unwrap panics, as a nil pointer's does.
func verdictOf(err error) (v *verdict, ok bool) {
	defer func() { _ = recover() }()
	return errors.AsType[*verdict](err)
}

// IsVerdict reports whether err comes from one of the four above.
func IsVerdict(err error) bool {
	_, ok := verdictOf(err)
	return ok
}

// IsFailure reports whether a handler's result counts against its job.
func IsFailure(err error) bool {
	v, ok := verdictOf(err)
	return err != nil && (!ok || v.outcome == Retried || v.outcome == Dead)
}

// Failure is an attempt's end as braid.fail takes it.
type Failure struct {
	Lease
	Outcome string
	DelayUS int64 // negative for the default backoff
	Text    string
}

func NewFailure(lease Lease, cause error) Failure {
	// fmt survives an Error method that panics, such as a nil pointer's.
	f := Failure{Lease: lease, Outcome: Retried, DelayUS: -1, Text: StorableText(fmt.Sprint(cause))}
	if v, ok := verdictOf(cause); ok {
		f.Outcome, f.DelayUS = v.outcome, min(max(v.delay, 0), MaxDuration).Microseconds()
	}
	return f
}
