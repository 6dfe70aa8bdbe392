package enginetest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/braid/braid/impl"
)

// setClock stops the database's time at an instant, after stopClock.
func (f *fixture) setClock(rfc3339 string) {
	f.t.Helper()
	at, err := time.Parse(time.RFC3339, rfc3339)
	f.must(err)
	f.exec(`SELECT setval('public.test_clock', $1)`, at.UnixMicro())
}

func recordTicks(ticks *journal[string]) impl.Handler {
	return numberKind.Handle(func(_ context.Context, job *numberJob) error {
		ticks.add(job.Metadata["tick"] + job.Metadata["note"])
		return nil
	})
}

func TestEachTickIsEnqueuedOnceByManyWorkers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.setClock("2030-01-01T00:00:00.99Z") // each worker looks again every 10 ms
	config, job := eager, numbered(1, "")
	job.Metadata = map[string]string{"note": "!"}
	config.Periodic = []impl.Periodic{{Schedule: "* * * * * *", Job: job}}
	var (
		ticks journal[string]
		stops []func() error
	)
	for range 4 {
		stops = append(stops, f.reconnect(nil).work(config, recordTicks(&ticks)))
	}
	f.eventually("the schedule is known", func() bool { return queryOne[int](f, `SELECT count(*) FROM braid.schedules`) == 1 })

	var want []string
	for second := 1; second <= 8; second++ {
		f.passTime(time.Second)
		want = append(want, time.Date(2030, 1, 1, 0, 0, second, 0, time.UTC).Format(time.RFC3339)+"!")
		f.eventually("the tick has run", func() bool { return slices.Contains(ticks.all(), want[second-1]) })
	}
	for _, stop := range stops {
		f.must(stop())
	}
	f.drain(config, recordTicks(&ticks))
	wantEqual(f, "ticks", ticks.all(), want)
}

func TestDailyTickSurvivesClockChangesAndOutages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	berlin, err := time.LoadLocation("Europe/Berlin")
	f.must(err)
	config := eager
	config.Periodic = []impl.Periodic{{Schedule: "30 2 * * *", Location: berlin, Job: numbered(1, "")}}

	for _, step := range []struct {
		story, now string
		want       []string
	}{
		{"a new schedule has no past", "2027-03-27T12:00:00+01:00", nil},
		{"just before the clocks jump", "2027-03-28T01:59:59+01:00", nil},
		{"02:30 is skipped", "2027-03-28T03:00:00+02:00", []string{"2027-03-28T01:00:00Z"}},
		{"an hour later", "2027-03-28T04:00:00+02:00", nil},
		{"nobody ran at 02:30", "2027-03-29T09:00:00+02:00", []string{"2027-03-29T00:30:00Z"}},
		{"nobody ran for months", "2027-10-31T01:00:00+02:00", []string{"2027-10-30T00:30:00Z"}},
		{"the first 02:30", "2027-10-31T02:30:00+02:00", []string{"2027-10-31T00:30:00Z"}},
		{"the second 02:30", "2027-10-31T02:30:00+01:00", nil},
		{"the database's clock is set back", "2027-10-30T12:00:00+02:00", nil},
		{"and passes a tick again", "2027-10-31T12:00:00+01:00", nil},
		{"the next day", "2027-11-01T02:30:00+01:00", []string{"2027-11-01T01:30:00Z"}},
	} {
		var ticks journal[string]
		f.setClock(step.now)
		f.drain(config, recordTicks(&ticks))
		wantEqual(f, step.story, ticks.all(), step.want)
	}
}

func TestTickIsNotLostWhenItsEnqueueFails(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	job := numbered(1, "key")
	job.Priority = 1
	config := impl.WorkConfig{UntilEmpty: true, Periodic: []impl.Periodic{{Schedule: "@hourly", Job: job}}}
	var ticks journal[string]
	f.drain(config, recordTicks(&ticks))

	f.passTime(time.Hour)
	f.setQueue(func(s *impl.QueueSettings) { s.Strict = true }) // which refuses the priority
	if err := f.Work(f.ctx, config, recordTicks(&ticks)); !errors.Is(err, impl.ErrInvalid) {
		t.Fatalf("got %v", err)
	}
	f.setQueue(func(s *impl.QueueSettings) { s.Strict = false })
	f.drain(config, recordTicks(&ticks))
	wantEqual(f, "ticks", len(ticks.all()), 1)
}

func TestSchedulesThatTickTogetherEachGetTheirJob(t *testing.T) {
	f := stillFixture(t)
	config := eager
	config.Periodic = []impl.Periodic{
		{Name: "a", Schedule: "@hourly", Job: numbered(1, "")}, {Name: "b", Schedule: "@hourly", Job: numbered(2, "")},
	}
	var ticks journal[string]
	f.drain(config, recordTicks(&ticks))
	f.passTime(time.Hour)
	f.drain(config, recordTicks(&ticks))
	wantEqual(f, "ticks", len(ticks.all()), 2)
}
