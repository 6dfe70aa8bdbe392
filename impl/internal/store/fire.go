package store

import "context"

// Listing is a worker's word that it has a periodic job.
type Listing struct {
	Schedule
	Unnamed bool // its name is only its kind
}

// ListPeriodic reports whether the schedule of that name is now as the worker lists it.
func (s *Store) ListPeriodic(ctx context.Context, l Listing, worker string, starting bool) (holds bool, err error) {
	args, err := l.args(worker, starting, l.Unnamed)
	if err != nil {
		return false, err
	}
	return stepFor[bool](ctx, s, `SELECT braid.list_periodic($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`, args...)
}

// ZoneSketch is how a time zone is recognised: by one of its names, or by its offsets at some instants. Both are in seconds.
type ZoneSketch struct {
	Names    []string
	Instants []int64
	Offsets  []int
}

// ZoneLike returns the database's name for a zone, or "".
func (s *Store) ZoneLike(ctx context.Context, z ZoneSketch) (string, error) {
	return stepFor[string](ctx, s, `SELECT coalesce(braid.zone_like($1, $2, $3), '')`, z.Names, z.Instants, z.Offsets)
}

// Firing is what became of a schedule that was due.
type Firing struct{ Name, Queue, Outcome, Fault string }

// The outcomes of a firing, besides a unique job's being dropped.
const (
	FiringEnqueued = "enqueued"
	FiringWaiting  = "waiting"
	FiringFailed   = "failed"
)

// FireSchedules takes stored schedules, and the periodic jobs that are listed.
func (s *Store) FireSchedules(ctx context.Context, listed []string, limit int) (firings []Firing, err error) {
	err = s.step(ctx, `SELECT * FROM braid.fire_schedules($1, $2)`, []any{listed, limit}, func(row scanner) error {
		var f Firing
		err := row.Scan(&f.Name, &f.Queue, &f.Outcome, &f.Fault)
		firings = append(firings, f)
		return err
	})
	return firings, err
}
