package store

import (
	"context"
	"encoding/json"

	"github.com/braid/braid/impl/internal/job"
)

// KindLimits has a worker's limits by kind, and then by queue. The queue "" stands for the rest.
type KindLimits map[string]map[string]job.Options

func (s *Store) DeclareLimits(ctx context.Context, worker string, kinds KindLimits) error {
	encoded, err := json.Marshal(kinds)
	if err != nil {
		return err
	}
	return s.step(ctx, `SELECT braid.declare_limits($1, $2)`, []any{worker, string(encoded)}, nil)
}
