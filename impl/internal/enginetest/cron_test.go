package enginetest

import (
	"strings"
	"testing"
	"time"
)

func (f *fixture) ticks(expression, zone string, from, until time.Time) (latest, next time.Time) {
	f.t.Helper()
	f.must(f.pool.QueryRow(f.ctx, `SELECT * FROM braid.ticks($1, $2, $3, $4)`, expression, zone, from, until).Scan(&latest, &next))
	return latest.UTC(), next.UTC()
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestTicksOfCronExpressions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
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
		{"leap days eight years apart", "0 0 29 2 *", "UTC", "2096-02-29T00:00:00Z", []string{"2104-02-29T00:00:00Z"}},
		{"an open range does not reach 7", "0 9 * * 5/2", "UTC", "2027-01-01T12:00:00Z", []string{"2027-01-08T09:00:00Z"}},
		{"7 with a step", "0 9 * * 7/2", "UTC", "2027-01-01T12:00:00Z", []string{"2027-01-03T09:00:00Z", "2027-01-10T09:00:00Z"}},
		{"Sunday to Sunday", "0 9 * * sun-sun", "UTC", "2027-01-01T12:00:00Z", []string{"2027-01-03T09:00:00Z", "2027-01-10T09:00:00Z"}},
		{"months by name, and any white space", " 0\t0  1 Feb-MAR,dec *\n", "UTC", "2027-01-01T12:00:00Z",
			[]string{"2027-02-01T00:00:00Z", "2027-03-01T00:00:00Z", "2027-12-01T00:00:00Z"}},
		{"a day or a weekday", "0 0 2 * mon", "UTC", "2027-01-01T12:00:00Z", []string{"2027-01-02T00:00:00Z", "2027-01-04T00:00:00Z"}},
		{"an offset", "@midnight", "+05:30", "2027-01-01T12:00:00Z", []string{"2027-01-02T00:00:00+05:30"}},
		{"an offset to the west", "@weekly", "-03:30", "2027-01-01T12:00:00Z", []string{"2027-01-03T00:00:00-03:30"}},
		{"a name with a number", "@monthly", "Etc/GMT-14", "2027-01-01T12:00:00Z", []string{"2027-02-01T00:00:00+14:00"}},
		{"a name in any case", "@yearly", "asia/tokyo", "2027-01-01T12:00:00Z", []string{"2028-01-01T00:00:00+09:00"}},
		{"@annually", "@annually", "UTC", "2027-01-01T12:00:00Z", []string{"2028-01-01T00:00:00Z"}},
		{"@hourly", "@hourly", "UTC", "2027-01-01T12:00:00.9Z", []string{"2027-01-01T13:00:00Z"}},
		{"a fraction of a second is not rounded up", "* * * * * *", "UTC", "2027-01-01T12:00:00.9Z", []string{"2027-01-01T12:00:01Z"}},
		{"@every week is on Monday", "@every 168h", "Asia/Tokyo", "2027-01-01T12:00:00Z", []string{"2027-01-04T00:00:00Z"}},
		{"@every unit", "@every .5h29m59s1000ms", "UTC", "2027-01-01T12:00:00Z", []string{"2027-01-01T13:00:00Z"}},
		{"seconds", "*/20 * * * * *", "UTC", "2027-01-01T00:00:20Z", []string{"2027-01-01T00:00:40Z", "2027-01-01T00:01:00Z"}},
		{"@every does not depend on the start", "@every 15m", "UTC", "2027-01-01T00:07:13Z",
			[]string{"2027-01-01T00:15:00Z", "2027-01-01T00:30:00Z"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			at := instant(t, c.from)
			for _, want := range c.want {
				if _, at = f.in(t).ticks(c.expression, c.zone, at, at); !at.Equal(instant(t, want)) {
					t.Fatalf("got %s, want %s", at, want)
				}
			}
		})
	}
}

func TestDailyScheduleTicksOnceOnEveryDay(t *testing.T) {
	t.Parallel()
	f, days := newFixture(t), 365
	if soaking() {
		days *= 15
	}
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"} {
		for _, expression := range []string{"0 0 * * *", "30 1 * * *", "30 2 * * *", "30 23 * * *"} {
			wantEqual(f, expression+" in "+zone+": the ticks on another day than theirs", queryAll[time.Time](f, `
				WITH RECURSIVE ticks (day, at) AS (
				  SELECT 0, timestamp '2026-12-31 23:59' AT TIME ZONE $2
				  UNION ALL SELECT day + 1, (braid.ticks($1, $2, at, at)).next FROM ticks WHERE day < $3)
				SELECT at FROM ticks WHERE (at AT TIME ZONE $2)::date <> date '2026-12-31' + day`, expression, zone, days), nil)
		}
	}
}

func TestTheLatestTickOfAnOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, c := range []struct{ expression, from, until, latest, next string }{
		{"30 2 * * *", "2027-01-01T02:30:00Z", "2027-01-02T02:29:59.9Z", "2027-01-01T02:30:00Z", "2027-01-02T02:30:00Z"},
		{"30 2 * * *", "2027-01-01T02:30:00Z", "2027-01-02T02:30:00Z", "2027-01-02T02:30:00Z", "2027-01-03T02:30:00Z"},
		{"30 2 * * *", "2027-01-01T02:30:00Z", "2027-01-09T01:00:00Z", "2027-01-08T02:30:00Z", "2027-01-09T02:30:00Z"},
		{"* * * * * *", "1970-01-01T00:00:00Z", "2027-01-09T01:00:00.5Z", "2027-01-09T01:00:00Z", "2027-01-09T01:00:01Z"},
	} {
		latest, next := f.impatient().ticks(c.expression, "UTC", instant(t, c.from), instant(t, c.until))
		wantEqual(f, c.expression+" until "+c.until, []string{latest.Format(time.RFC3339), next.Format(time.RFC3339)}, []string{c.latest, c.next})
	}
}

var badCrons = map[string]string{
	"": "not 0", "* * * *": "not 4", "* * * * * * *": "not 7", "60 * * * * *": "second must be from 0 to 59", "60 * * * *": "minute must be from 0 to 59",
	"* 24 * * *": "hour must be from 0 to 23", "* * 0 * *": "day must be from 1 to 31", "* * 32 * *": "day must be", "* * * 0 *": "month must be from 1 to 12",
	"* * * 13 *": "month must be", "* * * * 8": "weekday must be from 0 to 7", "5-4 * * * *": "must rise", "* * * mon *": "month must be",
	"* * * jan-sun *": "month must be", "* * * * 1-jan": "weekday must be", "*/0 * * * *": "at least 1", "1-2-3 * * * *": "no value",
	"99999999999 * * * *": "no value", "* * L * *": "no value", "0 0 30 2 *": "no date", "0 * 30 2 *": "no date", ", * * * * *": "no date",
	"@sometimes": "descriptor", "@daily 3": "descriptor", "@every": "seconds", "@every 0s": "seconds", "@every -1m": "seconds",
	"@every 1500ms": "seconds", "@every 1d": "seconds", "@every 1h 5m": "seconds", "@every 864000h1s": "100 years",
	"TZ=Europe/Berlin 30 2 * * *": "zone", "CRON_TZ=UTC": "zone", "0 0 * * *" + strings.Repeat(" ", 1016): "1024 bytes",
}

var badZones = []string{"Mars/Olympus", "UTC+3", "Europe/Berlin2", "Etc/GMT+13", "5", "+5", "+24:00", "NaN", "infinity", "PST", "Local", "../UTC", " "}
