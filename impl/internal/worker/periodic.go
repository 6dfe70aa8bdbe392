package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/producer"
	"github.com/braid/braid/impl/internal/store"
)

// Periodic is impl.Periodic.
type Periodic struct {
	Name     string
	Schedule string
	Location *time.Location
	Job      producer.Job
}

// sketchYears is how far ahead a zone with no known name is compared with the database's.
const sketchYears = 3

type periodicJob struct {
	store.Listing
	location  *time.Location
	overruled bool // as of the last listing
}

func (w *worker) addPeriodic(list []Periodic) error {
	for _, p := range list {
		name := cmp.Or(p.Name, p.Job.Kind)
		schedule, err := producer.Schedule{Name: name, Cron: p.Schedule, Job: p.Job}.Prepare()
		if err != nil {
			return fmt.Errorf("periodic job %q: %w", name, err)
		}
		if slices.Contains(w.listed, name) {
			return job.Errorf(job.ErrInvalid, "two periodic jobs are named %q; give one a Name", name)
		}
		w.listed = append(w.listed, name)
		w.periodic = append(w.periodic, &periodicJob{Listing: store.Listing{Schedule: schedule, Unnamed: p.Name == ""}, location: p.Location})
	}
	return nil
}

// startPeriodic stores the periodic jobs as this worker lists them.
func (w *worker) startPeriodic(ctx context.Context) error {
	zones := map[*time.Location]string{nil: "UTC"}
	for _, p := range w.periodic {
		var err error
		if zones[p.location] == "" {
			zones[p.location], err = w.store.ZoneLike(ctx, sketch(p.location, time.Now()))
		}
		if p.Zone = zones[p.location]; err == nil && p.Zone == "" {
			err = job.Errorf(job.ErrInvalid, "the database knows no time zone like %q", p.location)
		}
		if err == nil {
			err = w.list(ctx, p, true)
		}
		if err != nil {
			return fmt.Errorf("periodic job %q: %w", p.Name, err)
		}
	}
	return nil
}

// keepListing takes over the periodic jobs of workers that have gone, as when a deploy is rolled back.
func (w *worker) keepListing(ctx context.Context) {
	calls := w.retrier("list periodic jobs")
	for sleep(ctx, min(w.config.Lease, announceEvery), nil) {
		for _, p := range w.periodic {
			calls.finish(ctx, func(ctx context.Context) error {
				err := w.list(ctx, p, false)
				if store.IsAboutTheData(err) {
					w.logScheduleFault(ctx, p.Name, err.Error())
					return nil
				}
				return err
			})
		}
	}
}

func (w *worker) list(ctx context.Context, p *periodicJob, starting bool) error {
	holds, err := w.store.ListPeriodic(ctx, p.Listing, w.name, starting)
	if err != nil {
		return err
	}
	if !holds && !p.overruled {
		w.logger.WarnContext(ctx, "braid: a stored schedule or a newer worker has another definition of this periodic job, which holds", "name", p.Name)
	}
	p.overruled = !holds
	return nil
}

// sketch describes a location, which may have no name that the database knows: time.Local has none, and time.FixedZone takes any.
func sketch(location *time.Location, now time.Time) (z store.ZoneSketch) {
	now = now.In(location)
	start, end := now.ZoneBounds()
	if !start.IsZero() || !end.IsZero() {
		z.Names = append(z.Names, job.StorableText(location.String()))
	}
	sample := func(t time.Time) {
		_, offset := t.Zone()
		z.Instants, z.Offsets = append(z.Instants, t.Unix()), append(z.Offsets, offset)
	}
	sample(now)
	// Past a zone's table, ZoneBounds may give an end that is no later than the time asked about.
	for ; !end.IsZero() && end.Before(now.AddDate(sketchYears, 0, 0)); _, end = end.Add(24 * time.Hour).ZoneBounds() {
		sample(end.Add(-time.Second))
		sample(end)
	}
	if slices.Min(z.Offsets) == slices.Max(z.Offsets) {
		z.Names = append(z.Names, offsetName(now))
	}
	return z
}

func offsetName(t time.Time) string {
	switch _, offset := t.Zone(); {
	case offset == 0:
		return "UTC"
	case offset%60 == 0:
		return t.Format("-07:00")
	}
	return t.Format("-07:00:00")
}
