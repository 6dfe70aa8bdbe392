package impl

import (
	"cmp"
	"context"
	"time"

	"github.com/braid/braid/impl/internal/job"
)

// Permanent marks a failure that no retry can mend: the job is dead at once. It returns nil for nil.
func Permanent(err error) error {
	return job.Permanent(err)
}

// RetryAfter fails the attempt and sets the delay before the next, as a Retry-After header might.
// It returns nil for nil.
func RetryAfter(err error, delay time.Duration) error {
	return job.RetryAfter(err, delay)
}

// Snooze schedules the job again after a delay, without using up an attempt.
func Snooze(delay time.Duration) error {
	return job.Snooze(delay)
}

// Wait leaves the job waiting, holding no worker, until the token from [Client.Callback] is
// answered. If no answer comes within timeout, the job is rescued, which uses up an attempt.
func Wait(timeout time.Duration) error {
	return job.Wait(timeout)
}

// Fail ends an attempt with what a handler would have returned. An ordinary error is kept with the
// job, which is retried after the default backoff, or is dead if this was its last attempt.
func (c *Client) Fail(ctx context.Context, lease Lease, cause error) error {
	if cause == nil {
		return failed("fail", job.Errorf(ErrInvalid, "the cause is nil; call Complete for a job that succeeded"))
	}
	lost, err := c.steps.Fail(ctx, []job.Failure{job.NewFailure(lease.held, cause)})
	return failed("fail", cmp.Or(err, lostError(lost)))
}
