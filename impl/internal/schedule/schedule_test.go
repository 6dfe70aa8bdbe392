package schedule_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/braid/braid/impl/internal/schedule"
)

func parse(t *testing.T, expression, zone string) *schedule.Schedule {
	t.Helper()
	place, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	s, err := schedule.Parse(expression, place)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestNext(t *testing.T) {
	for _, c := range []struct {
		name, expression, zone, from string
		want                         []string
	}{
		{"a skipped time ticks right after the jump", "30 2 * * *", "Europe/Berlin", "2027-03-27T00:00:00+01:00",
			[]string{"2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"}},
		{"skipped times make one tick", "*/20 2,3 * * *", "Europe/Berlin", "2027-03-28T00:00:00+01:00",
			[]string{"2027-03-28T03:00:00+02:00", "2027-03-28T03:20:00+02:00"}},
		{"a repeated time ticks the first time", "30 2 * * *", "Europe/Berlin", "2027-10-31T00:00:00+02:00",
			[]string{"2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"}},
		{"nor again from inside the repeated hour", "30 2 * * *", "Europe/Berlin", "2027-10-31T02:10:00+01:00",
			[]string{"2027-11-01T02:30:00+01:00"}},
		{"every hour follows real time in autumn", "30 * * * *", "Europe/Berlin", "2027-10-31T02:00:00+02:00",
			[]string{"2027-10-31T02:30:00+02:00", "2027-10-31T02:30:00+01:00", "2027-10-31T03:30:00+01:00"}},
		{"every hour follows real time in spring", "30 * * * *", "Europe/Berlin", "2027-03-28T01:00:00+01:00",
			[]string{"2027-03-28T01:30:00+01:00", "2027-03-28T03:30:00+02:00"}},
		{"a skipped midnight", "@daily", "America/Havana", "2027-03-13T12:00:00-05:00",
			[]string{"2027-03-14T01:00:00-04:00", "2027-03-15T00:00:00-04:00"}},
		{"every hour of a day whose midnight is skipped", "0 * * * 5", "Africa/Cairo", "2027-04-28T12:00:00+02:00",
			[]string{"2027-04-30T01:00:00+03:00", "2027-04-30T02:00:00+03:00"}},
		{"every hour of a day whose last hour is repeated", "0 * * * 4", "Africa/Cairo", "2027-10-28T22:30:00+03:00",
			[]string{"2027-10-28T23:00:00+03:00", "2027-10-28T23:00:00+02:00", "2027-11-04T00:00:00+02:00"}},
		{"Sunday as 7", "0 9 * * 7", "UTC", "2027-01-01T00:00:00Z", []string{"2027-01-03T09:00:00Z", "2027-01-10T09:00:00Z"}},
		{"a range to 7, in steps", "0 9 * * 3-7/2", "UTC", "2027-01-01T00:00:00Z",
			[]string{"2027-01-01T09:00:00Z", "2027-01-03T09:00:00Z", "2027-01-06T09:00:00Z"}},
		{"a range to Sunday by name, in a list", "0 9 * * tue,SAT-SUN", "UTC", "2027-01-01T00:00:00Z",
			[]string{"2027-01-02T09:00:00Z", "2027-01-03T09:00:00Z", "2027-01-05T09:00:00Z"}},
		{"a jump of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2027-10-02T12:00:00+10:30",
			[]string{"2027-10-03T02:30:00+11:00", "2027-10-04T02:15:00+11:00"}},
		{"the end of a leap year past the zone's table", "30 2 * * *", "Europe/Berlin", "2040-12-30T12:00:00+01:00",
			[]string{"2040-12-31T02:30:00+01:00", "2041-01-01T02:30:00+01:00", "2041-01-02T02:30:00+01:00"}},
		{"leap days", "0 0 29 2 *", "UTC", "2027-01-01T00:00:00Z", []string{"2028-02-29T00:00:00Z", "2032-02-29T00:00:00Z"}},
		{"seconds", "*/20 * * * * *", "UTC", "2027-01-01T00:00:20Z", []string{"2027-01-01T00:00:40Z", "2027-01-01T00:01:00Z"}},
		{"@every does not depend on the start", "@every 15m", "UTC", "2027-01-01T00:07:13Z",
			[]string{"2027-01-01T00:15:00Z", "2027-01-01T00:30:00Z"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, at := parse(t, c.expression, c.zone), instant(t, c.from)
			for _, want := range c.want {
				if at = s.Next(at); !at.Equal(instant(t, want)) {
					t.Fatalf("got %s, want %s", at, want)
				}
			}
		})
	}
}

func TestDailyScheduleTicksOnceOnEveryDay(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"} {
		place, _ := time.LoadLocation(zone) // parse reports it
		for _, expression := range []string{"0 0 * * *", "30 1 * * *", "30 2 * * *", "30 23 * * *"} {
			s := parse(t, expression, zone)
			at := time.Date(2026, 12, 31, 23, 59, 0, 0, place)
			for day := range 15 * 365 {
				at = s.Next(at)
				if got, want := at.In(place).Format(time.DateOnly), time.Date(2027, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly); got != want {
					t.Fatalf("%q in %s: the tick for %s is at %s", expression, zone, want, at.In(place))
				}
			}
		}
	}
}

func TestLatest(t *testing.T) {
	for _, c := range []struct{ expression, since, now, want string }{
		{"30 2 * * *", "2027-01-01T02:30:00Z", "2027-01-02T02:29:59Z", ""},
		{"30 2 * * *", "2027-01-01T02:30:00Z", "2027-01-02T02:30:00Z", "2027-01-02T02:30:00Z"},
		{"30 2 * * *", "2027-01-01T02:30:00Z", "2027-01-09T01:00:00Z", "2027-01-08T02:30:00Z"},
		{"* * * * * *", "1970-01-01T00:00:00Z", "2027-01-09T01:00:00.5Z", "2027-01-09T01:00:00Z"},
		{"* * * * * *", "2027-01-02T00:00:00Z", "2027-01-01T00:00:00Z", ""}, // the clock was set back
	} {
		got, found := parse(t, c.expression, "UTC").Latest(instant(t, c.since), instant(t, c.now))
		if found != (c.want != "") || found && !got.Equal(instant(t, c.want)) {
			t.Errorf("%+v: got %s, %t", c, got, found)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for expression, cause := range map[string]string{
		"": "fields", "* * *": "fields", "61 * * * *": "maximum", "0 0 30 2 *": "no date", ", * * * * *": "no date",
		"@sometimes": "descriptor", "@every 0s": "seconds", "@every -1m": "seconds", "@every 1500ms": "seconds",
		"TZ=Europe/Berlin 30 2 * * *": "Location", "CRON_TZ=UTC": "Location",
	} {
		if _, err := schedule.Parse(expression, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want an error about %q", expression, err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"@daily", "TZ=", ", - /", "30 2 * * *", "*/5 1-3 * JAN MON", "@every 1h"} {
		f.Add(seed)
	}
	from := time.Date(2027, 3, 28, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, expression string) {
		if s, err := schedule.Parse(expression, nil); err == nil && !s.Next(from).After(from) {
			t.Errorf("%q was accepted, and its next tick is %s", expression, s.Next(from))
		}
	})
}
