package impl

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl/internal/schedule"
)

// Periodic enqueues a job once for each tick of a schedule, however many workers list it.
// If ticks pass while no worker is running, one job is enqueued for the latest of them.
// The job's metadata has that time, in RFC 3339, under "tick".
type Periodic struct {
	// Name is what workers know the schedule by. The default is the job's kind.
	Name string
	// Schedule is a cron expression of five fields, or six with seconds first, or one of
	// @hourly, @daily, @weekly, @monthly, @yearly and @every with a duration.
	Schedule string
	// Location is the schedule's time zone. The default is UTC. When the clocks change, a time
	// that happens twice ticks the first time, and one that is skipped ticks right after the jump.
	Location *time.Location
	Job      NewJob
}

// maxSchedulePause bounds how far a worker's clock can drift from the database's between two looks.
const maxSchedulePause = time.Minute

type periodicJob struct {
	name     string
	schedule *schedule.Schedule
	job      NewJob
}

func (w *worker) addPeriodic(list []Periodic) error {
	for _, p := range list {
		name := cmp.Or(p.Name, p.Job.Kind)
		ticks, err := schedule.Parse(p.Schedule, p.Location)
		if err != nil {
			return errorf(ErrInvalid, "periodic job %q: schedule %q: %w", name, p.Schedule, err)
		}
		if err := cmp.Or(p.Job.Validate(), checkName("periodic job's", name)); err != nil {
			return errorf(ErrInvalid, "periodic job %q: %w", name, err)
		}
		if slices.ContainsFunc(w.periodic, func(other *periodicJob) bool { return other.name == name }) {
			return errorf(ErrInvalid, "two periodic jobs are named %q; give one a Name", name)
		}
		w.periodic = append(w.periodic, &periodicJob{name, ticks, p.Job})
	}
	return nil
}

func (w *worker) keepSchedule(ctx context.Context, p *periodicJob) {
	calls := w.retrier("enqueue periodic job " + p.name)
	for pause := time.Duration(0); sleep(ctx, pause, nil); {
		calls.finish(ctx, func(ctx context.Context) (err error) {
			pause, err = w.client.keepUp(ctx, p)
			return err
		})
	}
}

// keepUp enqueues the latest tick that is due, if one is, and returns how soon to look again.
func (c *Client) keepUp(ctx context.Context, p *periodicJob) (pause time.Duration, err error) {
	var last, now time.Time
	if err := c.step(ctx, `SELECT * FROM braid.last_tick($1)`, []any{p.name}, into(&last, &now)); err != nil {
		return 0, err
	}
	if tick, due := p.schedule.Latest(last, now); due {
		return 0, c.enqueueTick(ctx, p, tick)
	}
	if next := p.schedule.Next(now); !next.IsZero() {
		return min(next.Sub(now), maxSchedulePause), nil
	}
	return maxSchedulePause, nil
}

func (c *Client) enqueueTick(ctx context.Context, p *periodicJob, tick time.Time) error {
	job := p.job
	job.Metadata = map[string]string{"tick": tick.UTC().Format(time.RFC3339)}
	maps.Copy(job.Metadata, p.job.Metadata)
	return c.transact(ctx, func(tx pgx.Tx) error {
		// A worker that freezes here must not keep the tick from the others.
		if _, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5s'`); err != nil {
			return err
		}
		var taken bool
		err := c.qualified(pgxQuerier(tx))(ctx, `SELECT braid.take_tick($1, $2)`, []any{p.name, tick}, into(&taken))
		if err == nil && taken {
			_, err = c.EnqueueTx(ctx, tx, job)
		}
		return err
	})
}
