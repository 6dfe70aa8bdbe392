package enginetest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// listing is a worker that only has periodic jobs. It lists them again after each lease.
func listing(periodic ...impl.Periodic) impl.WorkConfig {
	return impl.WorkConfig{Lease: 100 * time.Millisecond, Periodic: periodic}
}

func report(cron string, n int) impl.Periodic {
	return impl.Periodic{Name: "report", Schedule: cron, Job: numbered(n, "")}
}

func (f *fixture) wantListedFired(clock string, periodic impl.Periodic, want ...string) {
	f.t.Helper()
	f.setTime(clock)
	f.drain(listing(periodic))
	wantEqual(f, "fired at "+clock, f.takeTicks(), want)
}

func (f *fixture) awaitSchedule(name, cron string) {
	f.t.Helper()
	f.eventually(name+" is "+cron, func() bool {
		return queryOne[bool](f, `SELECT EXISTS (SELECT FROM braid.schedules WHERE name = $1 AND cron = $2)`, name, cron)
	})
}

// startListing starts a worker. relisted waits until it has listed its one job once more.
func (f *fixture) startListing(periodic impl.Periodic, options ...impl.Option) (stop func() error, relisted func()) {
	lists := &stepCounter{function: "braid.list_periodic("}
	stop = f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = lists }, options...).work(listing(periodic))
	relisted = func() {
		f.t.Helper()
		target := lists.calls.Load() + 3
		f.eventually("the worker has listed its job", func() bool { return lists.calls.Load() >= target })
	}
	relisted()
	return stop, relisted
}

func TestAPeriodicJobThatIsMovedToAnHourThatHasPassedStartsNow(t *testing.T) {
	f := clockFixture(t)
	f.wantListedFired("12:15", report("0 13 * * *", 1))
	f.wantListedFired("13:00", report("0 13 * * *", 1), "1@13:00")
	f.wantListedFired("15:00", report("0 14 * * *", 1))
	wantEqual(f, "next", f.scheduleNamed("report").NextTick.UTC(), instant(t, "2030-01-02T14:00:00Z"))
}

func TestAPeriodicJobFiresOnlyWhileAWorkerListsIt(t *testing.T) {
	f := clockFixture(t)
	f.wantListedFired("12:15", report("@hourly", 1))
	f.setSchedules(hourly("stored", 2))
	f.wantFired("13:00", "2@13:00")
	f.wantListedFired("14:00", impl.Periodic{Name: "other", Schedule: "@hourly", Job: numbered(3, "")}, "2@14:00")
	f.wantListedFired("14:10", report("@hourly", 1), "1@14:00")

	f.must(f.PauseSchedule(f.ctx, "report"))
	f.wantListedFired("15:00", report("@hourly", 1), "2@15:00")
	wantEqual(f, "periodic", []bool{f.scheduleNamed("report").Periodic, f.scheduleNamed("stored").Periodic}, []bool{true, false})
}

func TestOfOldAndNewWorkersOneScheduleHolds(t *testing.T) {
	f := clockFixture(t)
	f.setClock("2030-01-01T12:19:50Z")
	var logs logJournal
	_, oldRelisted := f.startListing(report("0,20 * * * *", 1), logs.option())
	f.passTime(time.Second)
	stopNew, _ := f.startListing(report("30 20 * * * *", 2))
	oldRelisted()
	wantEqual(f, "warnings", strings.Count(strings.Join(logs.all(), ""), "another definition"), 1)

	f.setClock("2030-01-01T12:20:30Z")
	f.awaitCount("q", impl.StateReady, 1)
	wantEqual(f, "ticks", f.takeTicks(), []string{"2@12:20"})

	f.must(stopNew()) // the deploy is rolled back
	f.awaitSchedule("report", "0,20 * * * *")
	wantEqual(f, "next", f.scheduleNamed("report").NextTick.UTC(), instant(t, "2030-01-01T13:00:00Z"))
}

func TestTheNewestLiveWorkerTakesAPeriodicJobBack(t *testing.T) {
	f := clockFixture(t)
	f.startListing(report("@daily", 1))
	f.passTime(time.Second)
	f.startListing(report("@weekly", 1))
	f.exec(`UPDATE braid.timetable SET cron = '@daily', listed_by = (SELECT name FROM braid.workers ORDER BY started_at LIMIT 1)`)
	f.awaitSchedule("report", "@weekly")
}

func TestTwoWorkersJobsOfOneKindNeedNames(t *testing.T) {
	f := clockFixture(t)
	unnamed := impl.Periodic{Schedule: "@daily", Job: numbered(1, "")}
	stop, _ := f.startListing(unnamed)
	for _, other := range []impl.NewJob{numbered(2, ""), numbered(1, "key"), inQueue("other", numbered(1, ""))} {
		err := f.impatient().Work(f.impatient().ctx, listing(impl.Periodic{Schedule: "@daily", Job: other}))
		if !errors.Is(err, impl.ErrInvalid) || !strings.Contains(err.Error(), "a Name of its own") {
			t.Errorf("got %v", err)
		}
	}
	f.drain(listing(impl.Periodic{Schedule: "@weekly", Job: unnamed.Job}))
	f.awaitSchedule("k", "@daily")
	f.drain(listing(impl.Periodic{Name: "k", Schedule: "@weekly", Job: numbered(2, "")}))
	f.must(stop())
	f.drain(listing(impl.Periodic{Schedule: "@daily", Job: numbered(3, "")}))
	wantEqual(f, "arguments", string(f.scheduleNamed("k").Args), "3")
}

func TestAStoredScheduleGoesBeforeAPeriodicJobOfItsName(t *testing.T) {
	f := clockFixture(t)
	f.wantListedFired("12:15", report("@hourly", 1))
	f.setSchedules(hourly("report", 2))
	f.wantListedFired("13:00", report("@hourly", 1), "2@13:00")
	f.startListing(report("@daily", 1))
	f.must(f.DeleteSchedule(f.ctx, "report"))
	f.awaitSchedule("report", "@daily")
}

func TestAWorkerGoesOnListingPastAJobThatIsRefused(t *testing.T) {
	f := clockFixture(t)
	var logs logJournal
	urgent := impl.Periodic{Name: "urgent", Schedule: "@daily", Job: atPriority(1, numbered(1, "key"))}
	f.another(logs.option()).work(listing(urgent, report("@daily", 2)))
	f.awaitSchedule("report", "@daily")
	f.setStrict(true)
	f.must(errors.Join(f.DeleteSchedule(f.ctx, "urgent"), f.DeleteSchedule(f.ctx, "report")))
	f.awaitSchedule("report", "@daily")
	f.eventually("it is logged", func() bool { return strings.Contains(strings.Join(logs.all(), ""), "name=urgent") })
}

func TestABadPeriodicJobStopsTheWorkerFromStarting(t *testing.T) {
	f := clockFixture(t).impatient()
	if err := f.Work(f.ctx, listing(report("soon", 1))); !errors.Is(err, impl.ErrInvalid) || !strings.Contains(err.Error(), `schedule "soon"`) {
		t.Errorf("got %v", err)
	}
	wantEqual(f, "schedules", f.schedules(impl.ScheduleFilter{}), nil)
}

// renamed is a zone under a name that no database knows, as time.Local is. Its clocks change by a POSIX rule.
func renamed(f *fixture, rule string) *time.Location {
	header := "TZif2" + strings.Repeat("\x00", 34) + "\x01\x00\x00\x00\x02"
	body := "\x00\x00\x00\x00\x00\x00X\x00"
	transition := "TZif2" + strings.Repeat("\x00", 30) + "\x01\x00\x00\x00\x01\x00\x00\x00\x02" + strings.Repeat("\x00", 9) + body
	location, err := time.LoadLocationFromTZData("Local", []byte(header+body+transition+"\n"+rule+"\n"))
	f.must(err)
	return location
}

func TestAPeriodicJobTakesAnyLocation(t *testing.T) {
	f := stillFixture(t)
	f.setClock("2030-07-01T00:00:00Z")
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	f.must(err)
	noon := func(location *time.Location) impl.WorkConfig {
		return listing(impl.Periodic{Name: "noon", Schedule: "0 12 * * *", Location: location, Job: numbered(1, "")})
	}
	for location, zone := range map[*time.Location]string{
		time.UTC: "UTC", tokyo: "Asia/Tokyo", time.FixedZone("CET", 3600): "+01:00", time.FixedZone("", -3723): "-01:02:03",
		renamed(f, "IST-5:30"): "+05:30", renamed(f, "CET-1CEST,M3.5.0,M10.5.0/3"): "", renamed(f, "EST5EDT,M3.2.0,M11.1.0"): "",
	} {
		f.drain(noon(location))
		s := f.scheduleNamed("noon")
		if want := time.Date(2030, 7, 1, 12, 0, 0, 0, location); !s.NextTick.Equal(want) || zone != "" && s.Zone != zone {
			t.Errorf("the tick for %s is at %s, in zone %s", want, s.NextTick, s.Zone)
		}
	}
	err = f.Work(f.impatient().ctx, noon(renamed(f, "CET-1CEST,M4.2.3,M10.5.0/3")))
	if !errors.Is(err, impl.ErrInvalid) || !strings.Contains(err.Error(), "no time zone like") {
		t.Errorf("got %v", err)
	}
}

// Schema 1 kept only the last tick of a periodic job, which is no schedule until a worker lists it.
func TestATickWithNoScheduleCannotBeChanged(t *testing.T) {
	f := stillFixture(t)
	f.exec(`INSERT INTO braid.timetable (name, since) VALUES ('old', braid.now())`)
	for _, change := range []func(context.Context, string) error{f.PauseSchedule, f.ResumeSchedule, f.DeleteSchedule} {
		f.wantErr(change(f.ctx, "old"), impl.ErrNotFound)
	}
}

func TestUntilEmptyRunsATickThatIsSlowToFire(t *testing.T) {
	f := clockFixture(t)
	f.setSchedules(hourly("report", 1))
	f.exec(`CREATE FUNCTION public.dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER UPDATE ON braid.timetable EXECUTE FUNCTION public.dawdle()`)
	f.setTime("13:00")
	var ticks journal[string]
	f.drain(eager, recordTicks(&ticks))
	wantEqual(f, "ticks", ticks.all(), []string{"2030-01-01T13:00:00Z"})
}
