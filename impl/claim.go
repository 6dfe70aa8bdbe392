package impl

import (
	"context"
	"time"

	"github.com/braid/braid/impl/internal/store"
)

// ClaimOptions shape a claim. The zero value takes one job for 30 seconds.
type ClaimOptions struct {
	_ extensible
	// Max is the most jobs to take, up to 10,000.
	Max int
	// Lease is how long the jobs are safe from rescue, from the claim and from each Extend.
	Lease time.Duration
	// Worker is a name that operators will see on the running jobs.
	Worker string
}

// Claim takes ready jobs from a queue, in order, and never waits for one to arrive. It skips
// lanes that another claim is busy with, so an empty result does not prove an empty queue.
func (c *Client) Claim(ctx context.Context, queue string, options ClaimOptions) ([]*RawJob, error) {
	packs, err := c.steps.Claim(ctx, store.ClaimRequest{Queue: queue, Max: options.Max, Lease: options.Lease, Worker: options.Worker})
	var jobs []*RawJob
	for _, p := range packs {
		block := make([]RawJob, len(p.Jobs))
		for i := range block {
			block[i] = rawJob(&p.Jobs[i])
			jobs = append(jobs, &block[i])
		}
	}
	return jobs, failed("claim", err)
}
