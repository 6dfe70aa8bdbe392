package impl

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid/braid/impl/internal/pack"
)

const (
	defaultLease = 30 * time.Second
	maxClaim     = 10_000
	// noHint is the answer of a claim that knows of no reason to claim again.
	noHint time.Duration = -1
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
	err := cmp.Or(checkName("queue", queue), checkDuration("the lease", options.Lease))
	if err == nil && (options.Max < 0 || options.Max > maxClaim) {
		err = errorf(ErrInvalid, "Max must be 1 to %d, not %d", maxClaim, options.Max)
	}
	// One step parks only so many of a stuck key's jobs, and then asks for another.
	var jobs []*RawJob
	for again := time.Duration(0); err == nil && again == 0 && len(jobs) == 0; {
		jobs, again, err = c.claim(ctx, queue, options)
	}
	return jobs, failed("claim", err)
}

// claim also returns how soon another claim may find more, or noHint.
func (c *Client) claim(ctx context.Context, queue string, options ClaimOptions) (jobs []*RawJob, again time.Duration, err error) {
	token := rand.Int64()
	again = noHint
	var packs []*claimedPack
	err = c.step(ctx, `SELECT * FROM braid.claim($1, $2, $3::pg_catalog.text::interval, $4, $5)`,
		[]any{queue, max(options.Max, 1), interval(cmp.Or(options.Lease, defaultLease)), storableText(options.Worker), token},
		func(row scanner) error {
			p := &claimedPack{receipt: receipt{queue: queue, token: token}}
			if err := p.scan(row); err != nil {
				return err
			}
			if p.againUS >= 0 {
				again = microseconds(p.againUS)
			} else {
				packs = append(packs, p)
			}
			return nil
		})
	if err != nil {
		return nil, noHint, err
	}
	for _, p := range packs {
		before := len(jobs)
		jobs = p.appendJobs(jobs)
		c.telemetry.Claimed(ctx, queue, p.meta.Shard, len(jobs)-before, microseconds(p.waitedUS))
	}
	return jobs, again, nil
}

// claimedPack is a row of braid.claim.
type claimedPack struct {
	receipt                          receipt
	meta                             JobMeta
	lane, packSeq, firstSeq, lastSeq int64
	skipped                          []int64
	args, keys                       []byte
	argEnds, keyEnds                 []int32
	holdsKey                         bool
	timeoutUS, waitedUS, againUS     int64
}

func (p *claimedPack) scan(row scanner) error {
	m := &p.meta
	return row.Scan(&p.lane, &p.receipt.slot, &p.receipt.lastSeq, &p.packSeq, &p.firstSeq, &p.lastSeq, &p.skipped,
		&m.ID, &m.Kind, &m.Priority, &m.Shard, &p.args, &p.argEnds, &p.keys, &p.keyEnds, &m.Attempt, &m.MaxAttempts,
		&m.rescues, &p.timeoutUS, &m.Metadata, (*[]byte)(&m.Resumed), &p.holdsKey, &p.receipt.untilEnded, &p.waitedUS, &p.againUS)
}

func (p *claimedPack) appendJobs(jobs []*RawJob) []*RawJob {
	const priorityBits = 7 << 6 // zero in a release lane
	receipt := new(p.receipt)
	p.meta.Queue, p.meta.Timeout = receipt.queue, microseconds(p.timeoutUS)
	block := make([]RawJob, 0, p.lastSeq-p.firstSeq+1)
	for seq := p.firstSeq; seq <= p.lastSeq; seq++ {
		if _, skipped := slices.BinarySearch(p.skipped, seq); skipped {
			continue
		}
		i := int(seq - p.packSeq)
		block = append(block, RawJob{JobMeta: p.meta, Args: pack.Item(p.args, p.argEnds, i)})
		job := &block[len(block)-1]
		job.ID += int64(i)
		job.Key = string(pack.Item(p.keys, p.keyEnds, i))
		job.Metadata = maps.Clone(job.Metadata)
		job.Lease = Lease{place: place{p.lane, seq}, receipt: receipt, job: job.ID, last: job.Attempt >= job.MaxAttempts}
		if p.lane&priorityBits != 0 {
			job.LaneSeq = seq
		}
		if p.holdsKey {
			job.Lease.heldKey = job.Key
		}
		jobs = append(jobs, job)
	}
	return jobs
}
