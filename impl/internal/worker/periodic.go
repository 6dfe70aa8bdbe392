package worker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/producer"
	"github.com/braid/braid/impl/internal/schedule"
	"github.com/braid/braid/impl/internal/store"
)

// Periodic is impl.Periodic.
type Periodic struct {
	Name     string
	Schedule string
	Location *time.Location
	Job      producer.Job
}

// maxSchedulePause bounds how far a worker's clock can drift from the database's between two looks.
const maxSchedulePause = time.Minute

type periodicJob struct {
	name     string
	schedule *schedule.Schedule
	job      producer.Job
}

func (w *worker) addPeriodic(list []Periodic) error {
	for _, p := range list {
		name := cmp.Or(p.Name, p.Job.Kind)
		ticks, err := schedule.Parse(p.Schedule, p.Location)
		if err != nil {
			return job.Errorf(job.ErrInvalid, "periodic job %q: schedule %q: %w", name, p.Schedule, err)
		}
		if err := cmp.Or(p.Job.Validate(), job.CheckName("periodic job's", name)); err != nil {
			return job.Errorf(job.ErrInvalid, "periodic job %q: %w", name, err)
		}
		if slices.ContainsFunc(w.periodic, func(other *periodicJob) bool { return other.name == name }) {
			return job.Errorf(job.ErrInvalid, "two periodic jobs are named %q; give one a Name", name)
		}
		w.periodic = append(w.periodic, &periodicJob{name, ticks, p.Job})
	}
	return nil
}

func (w *worker) keepSchedule(ctx context.Context, p *periodicJob) {
	calls := w.retrier("enqueue periodic job " + p.name)
	for pause := time.Duration(0); sleep(ctx, pause, nil); {
		calls.finish(ctx, func(ctx context.Context) (err error) {
			pause, err = w.keepUp(ctx, p)
			return err
		})
	}
}

// keepUp enqueues the latest tick that is due, if one is, and returns how soon to look again.
func (w *worker) keepUp(ctx context.Context, p *periodicJob) (pause time.Duration, err error) {
	last, now, err := w.store.LastTick(ctx, p.name)
	if err != nil {
		return 0, err
	}
	if tick, due := p.schedule.Latest(last, now); due {
		return 0, w.enqueueTick(ctx, p, tick)
	}
	if next := p.schedule.Next(now); !next.IsZero() {
		return min(next.Sub(now), maxSchedulePause), nil
	}
	return maxSchedulePause, nil
}

func (w *worker) enqueueTick(ctx context.Context, p *periodicJob, tick time.Time) error {
	j := p.job
	j.Metadata = map[string]string{"tick": tick.UTC().Format(time.RFC3339)}
	maps.Copy(j.Metadata, p.job.Metadata)
	return w.store.Transact(ctx, func(tx store.Tx) error {
		taken, err := tx.TakeTick(ctx, p.name, tick)
		if err == nil && taken {
			_, err = w.producer.EnqueueIn(ctx, tx, producer.Batch{Len: 1, At: func(int) producer.Job { return j }})
		}
		return err
	})
}
