package store

import (
	"context"
	"encoding/json"

	"github.com/braid/braid/impl/internal/pack"
)

// Enqueued is impl.Enqueued.
type Enqueued struct {
	ID        int64
	Shard     int
	Duplicate bool
}

// EnqueueJob lets the database route a single job, which is cheaper than describing a pack.
func (tx Tx) EnqueueJob(ctx context.Context, j *pack.Job) ([]Enqueued, error) {
	var key, keyHash any
	if j.Key != "" {
		key, keyHash = []byte(j.Key), j.Pick
	}
	results := make([]Enqueued, 1)
	err := tx.call(ctx, `SELECT id, duplicate, coalesce(shard, -1)
		FROM braid.enqueue_job($1, $2, $3, $4, $5, $6, $7, $8, $9::pg_catalog.text::interval, $10, $11, $12::pg_catalog.text::interval,
		                       pg_catalog.decode($13, 'hex'), $14, $15::pg_catalog.text::interval)`,
		[]any{
			j.Queue, j.Kind, j.Args, key, keyHash, j.Pick, j.Priority, j.MaxAttempts, orNull(j.Timeout), orNull(j.Metadata),
			orNull(j.RunAt), orNull(j.Delay), orNull(j.Fingerprint), orNull(j.UniqueUntil), orNull(j.Period),
		}, into(&results[0].ID, &results[0].Duplicate, &results[0].Shard))
	return results, err
}

// PackRequest is what one statement enqueues.
type PackRequest struct {
	Packs []*pack.Pack
	Jobs  []pack.Job // of the whole call
	// Widths are those that the jobs were routed by. If one is stale, nothing is written.
	Widths map[string]int
}

// PackAnswer is a row of braid.enqueue_packs: what became of the next pack, or a queue's true width.
type PackAnswer struct {
	FirstID          int64
	Duplicate, Ready bool
	StaleQueue       string
	Width            int
}

// EnqueuePacks commits the packs.
func (s *Store) EnqueuePacks(ctx context.Context, request PackRequest) ([]PackAnswer, error) {
	return enqueuePacks(ctx, s.step, request, false)
}

// EnqueuePacks writes packs that take their places at the commit.
func (tx Tx) EnqueuePacks(ctx context.Context, request PackRequest) ([]PackAnswer, error) {
	return enqueuePacks(ctx, tx.call, request, true)
}

func enqueuePacks(ctx context.Context, q querier, request PackRequest, atCommit bool) ([]PackAnswer, error) {
	widths, err := json.Marshal(request.Widths)
	if err != nil {
		return nil, err
	}
	headers, body, err := pack.Encode(request.Packs, request.Jobs)
	if err != nil {
		return nil, err
	}
	var a PackAnswer
	answers, scan := make([]PackAnswer, 0, len(request.Packs)), into(&a.FirstID, &a.Duplicate, &a.Ready, &a.StaleQueue, &a.Width)
	err = q(ctx, `SELECT coalesce(id, 0), duplicate, ready, coalesce(stale_queue, ''), coalesce(width, 0)
		FROM braid.enqueue_packs($1, $2, $3, $4)`, []any{headers, body, string(widths), atCommit},
		func(row scanner) error {
			err := scan(row)
			answers = append(answers, a)
			return err
		})
	return answers, err
}
