package compat_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/braid/braid/impl"
)

func TestPeriodicJobsGoOnFromSchema1sLastTicks(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), loadStored(t, "testdata/database-v1.sql.gz")
	execute(t, pool, `INSERT INTO braid.periodic_ticks VALUES ('owed', '2020-01-01Z'), ('stored', '2020-01-01Z'), ('gone', '2020-01-01Z'),
		('done', date_trunc('year', now(), 'UTC'))`)
	client := must(impl.New(pool))(t)
	must(0, client.Migrate(ctx))(t)

	job := func(kind string) impl.NewJob { return impl.NewJob{Queue: "ticks", Kind: kind} }
	must(0, client.SetSchedule(ctx, impl.Schedule{Name: "stored", Cron: "@yearly", Job: job("stored")}))(t)
	must(0, client.Work(ctx, impl.WorkConfig{UntilEmpty: true, Periodic: []impl.Periodic{
		{Schedule: "@yearly", Job: job("owed")}, {Schedule: "@yearly", Job: job("done")},
	}}))(t)
	if jobs := must(client.Claim(ctx, "ticks", impl.ClaimOptions{Max: 10}))(t); len(jobs) != 1 || jobs[0].Kind != "owed" {
		t.Errorf("the jobs are %v", jobs)
	}

	listed := must(client.Schedules(ctx, impl.ScheduleFilter{}))(t)
	errs := []error{client.PauseSchedule(ctx, "gone"), client.ResumeSchedule(ctx, "gone"), client.DeleteSchedule(ctx, "gone")}
	if len(listed) != 3 || slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, impl.ErrNotFound) }) {
		t.Errorf("a name that no worker lists gave %v, and the schedules are %v", errs, listed)
	}
}
