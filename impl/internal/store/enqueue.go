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

// EnqueueJob commits a single job. The database routes it, which is cheaper than describing a pack.
func (s *Store) EnqueueJob(ctx context.Context, j *pack.Job) ([]Enqueued, error) {
	return enqueueJob(ctx, s.step, j)
}

func (tx Tx) EnqueueJob(ctx context.Context, j *pack.Job) ([]Enqueued, error) {
	return enqueueJob(ctx, tx.call, j)
}

func enqueueJob(ctx context.Context, q querier, j *pack.Job) ([]Enqueued, error) {
	conditions, err := pack.ConditionsOf(j)
	if err != nil {
		return nil, err
	}
	var answer int64
	err = q(ctx, `SELECT braid.enqueue_job(
		p_queue => $1, p_priority => $2, p_pick => $3, p_options => $4, p_conditions => $5, p_args => $6, p_key => $7)`,
		[]any{j.Queue, j.Priority, j.Pick, "[" + string(j.Options) + "]", orNull(conditions), j.Args, []byte(j.Key)}, into(&answer))
	const scheduled, duplicate = 98, 99
	detail := answer % 100
	result := Enqueued{ID: answer / 100, Shard: int(detail), Duplicate: detail == duplicate}
	if detail >= scheduled {
		result.Shard = -1
	}
	return []Enqueued{result}, err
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
	// FirstID and Shard are those of the jobs that were kept. Twins is nil, or has for each job 0 or the id that it duplicates.
	FirstID    int64
	Shard      int
	Twins      []int64
	StaleQueue string
	Width      int
}

// EnqueuePacks commits the packs.
func (s *Store) EnqueuePacks(ctx context.Context, request PackRequest) ([]PackAnswer, error) {
	return enqueuePacks(ctx, s.step, request)
}

func (tx Tx) EnqueuePacks(ctx context.Context, request PackRequest) ([]PackAnswer, error) {
	return enqueuePacks(ctx, tx.call, request)
}

func enqueuePacks(ctx context.Context, q querier, request PackRequest) ([]PackAnswer, error) {
	widths, err := pack.Marshal(request.Widths)
	if err != nil {
		return nil, err
	}
	headers, body, err := pack.Encode(request.Packs, request.Jobs)
	if err != nil {
		return nil, err
	}
	answers := make([]PackAnswer, 0, len(request.Packs))
	err = q(ctx, `SELECT coalesce(id, 0), coalesce(shard, -1), coalesce(twins::pg_catalog.text, ''), coalesce(stale_queue, ''), coalesce(width, 0)
		FROM braid.enqueue_packs($1, $2, $3)`, []any{headers, body, string(widths)},
		func(row scanner) error {
			var (
				a     PackAnswer
				twins string
			)
			err := row.Scan(&a.FirstID, &a.Shard, &twins, &a.StaleQueue, &a.Width)
			if err == nil && twins != "" {
				err = json.Unmarshal([]byte(twins), &a.Twins)
			}
			answers = append(answers, a)
			return err
		})
	return answers, err
}
