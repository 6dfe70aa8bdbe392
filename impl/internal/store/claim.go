package store

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/pack"
)

// NoHint is the answer of a step that knows of no reason to be run again.
const NoHint time.Duration = -1

// ClaimRequest has its defaults filled in.
type ClaimRequest struct {
	Queue  string
	Max    int
	Lease  time.Duration
	Worker string
}

// ClaimedPack is the jobs that a claim took from one pack.
type ClaimedPack struct {
	Jobs   []job.Claimed
	Shard  int
	Waited time.Duration
}

// Claim also returns how soon another claim may find more, or NoHint.
func (s *Store) Claim(ctx context.Context, r ClaimRequest) (packs []ClaimedPack, again time.Duration, err error) {
	token := rand.Int64()
	again = NoHint
	var rows []*claimRow
	err = s.step(ctx, `SELECT * FROM braid.claim($1, $2, $3::pg_catalog.text::interval, $4, $5)`,
		[]any{r.Queue, r.Max, Interval(r.Lease), job.StorableText(r.Worker), token},
		func(row scanner) error {
			p := &claimRow{receipt: job.Receipt{Queue: r.Queue, Token: token}}
			if err := p.scan(row); err != nil {
				return err
			}
			if p.againUS >= 0 {
				again = microseconds(p.againUS)
			} else {
				rows = append(rows, p)
			}
			return nil
		})
	if err != nil {
		return nil, NoHint, err
	}
	packs = make([]ClaimedPack, len(rows))
	for i, p := range rows {
		packs[i] = ClaimedPack{p.jobs(), p.meta.Shard, microseconds(p.waitedUS)}
	}
	return packs, again, nil
}

// claimRow is a row of braid.claim.
type claimRow struct {
	receipt                          job.Receipt
	meta                             job.Claimed
	lane, packSeq, firstSeq, lastSeq int64
	skipped                          []int64
	args, keys                       []byte
	argEnds, keyEnds                 []int32
	holdsKey                         bool
	timeoutUS, waitedUS, againUS     int64
}

func (p *claimRow) scan(row scanner) error {
	m := &p.meta
	return row.Scan(&p.lane, &p.receipt.Slot, &p.receipt.LastSeq, &p.packSeq, &p.firstSeq, &p.lastSeq, &p.skipped,
		&m.ID, &m.Kind, &m.Priority, &m.Shard, &p.args, &p.argEnds, &p.keys, &p.keyEnds, &m.Attempt, &m.MaxAttempts,
		&m.Rescues, &p.timeoutUS, &m.Metadata, (*[]byte)(&m.Resumed), &p.holdsKey, &p.receipt.UntilEnded, &p.waitedUS, &p.againUS)
}

func (p *claimRow) jobs() []job.Claimed {
	const priorityBits = 7 << 6 // zero in a release lane
	receipt := new(p.receipt)
	p.meta.Queue, p.meta.Timeout = receipt.Queue, microseconds(p.timeoutUS)
	jobs := make([]job.Claimed, 0, p.lastSeq-p.firstSeq+1)
	for seq := p.firstSeq; seq <= p.lastSeq; seq++ {
		if _, skipped := slices.BinarySearch(p.skipped, seq); skipped {
			continue
		}
		i := int(seq - p.packSeq)
		jobs = append(jobs, p.meta)
		j := &jobs[len(jobs)-1]
		j.ID += int64(i)
		j.Args = pack.Item(p.args, p.argEnds, i)
		j.Key = string(pack.Item(p.keys, p.keyEnds, i))
		j.Metadata = maps.Clone(j.Metadata)
		j.Lease = job.Lease{Place: job.Place{Lane: p.lane, Seq: seq}, Receipt: receipt, Job: j.ID, Last: j.Attempt >= j.MaxAttempts}
		if p.lane&priorityBits != 0 {
			j.LaneSeq = seq
		}
		if p.holdsKey {
			j.Lease.HeldKey = j.Key
		}
	}
	return jobs
}
