package impl

import (
	"context"
	"encoding/json"

	"github.com/braid/braid/impl/internal/job"
)

// Callback returns an unguessable token by which an outside system can settle this attempt. Hand it
// over, then return [Wait] from the handler. An answer that comes before the handler has returned
// is kept. If the attempt ends any other way, the token is void.
func (c *Client) Callback(ctx context.Context, lease Lease) (token string, err error) {
	token, err = c.store.RegisterCallback(ctx, lease.held)
	if err == nil && token == "" {
		err = lostError([]job.Lease{lease.held})
	}
	return token, failed("callback", err)
}

// CompleteCallback completes the token's job. It returns [ErrNotFound] if the token is
// unknown, void or already answered.
func (c *Client) CompleteCallback(ctx context.Context, token string) error {
	return c.answered(ctx, c.store.CompleteCallback(ctx, token))
}

// FailCallback fails the token's attempt, with the reason as its error.
func (c *Client) FailCallback(ctx context.Context, token, reason string) error {
	return c.answered(ctx, c.store.FailCallback(ctx, token, reason))
}

// ResumeCallback runs the token's job again, with the payload in its Resumed field
// and without using up an attempt. A nil payload stands for null.
func (c *Client) ResumeCallback(ctx context.Context, token string, payload json.RawMessage) error {
	if payload == nil {
		payload = json.RawMessage("null")
	}
	if err := job.CheckJSON("payload", payload); err != nil {
		return failed("answer a callback", err)
	}
	return c.answered(ctx, c.store.ResumeCallback(ctx, token, payload))
}

func (c *Client) answered(ctx context.Context, err error) error {
	if err == nil {
		// The answer is safe. If this client cannot apply it now, or may not, a worker will.
		_ = c.steps.ApplyAnswers(ctx)
	}
	return failed("answer a callback", err)
}
