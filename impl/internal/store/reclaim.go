package store

import "context"

func (s *Store) Rotate(ctx context.Context) (rotated bool, err error) {
	return stepFor[bool](ctx, s, `SELECT braid.rotate()`)
}

// PruneCheck is a row of braid.prune_check.
type PruneCheck struct {
	Census     *string // nil if the slot is not to be pruned
	Stragglers []int64
}

func (s *Store) CheckPrune(ctx context.Context, slot int) (check PruneCheck, err error) {
	err = s.step(ctx, `SELECT * FROM braid.prune_check($1)`, []any{slot}, into(&check.Census, &check.Stragglers))
	return check, err
}

func (s *Store) Evacuate(ctx context.Context, slot int, packs []int64) (moved bool, err error) {
	return stepFor[bool](ctx, s, `SELECT braid.evacuate($1, $2)`, slot, packs)
}

func (s *Store) Prune(ctx context.Context, slot int, check PruneCheck) (result string, err error) {
	return stepFor[string](ctx, s, `SELECT braid.prune($1, $2, $3)`, slot, *check.Census, check.Stragglers)
}

func (s *Store) Tidy(ctx context.Context) (more bool, err error) {
	return stepFor[bool](ctx, s, `SELECT braid.tidy()`)
}
