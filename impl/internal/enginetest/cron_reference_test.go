package enginetest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
)

const everyHour = 1<<24 - 1

// reference finds ticks by other means than the SQL: another parser, and Go's table of each zone's changes.
type reference struct {
	spec  *cron.SpecSchedule // in UTC, standing for the wall clock of place
	place *time.Location
}

func newReference(f *fixture, expression, zone string) *reference {
	parsed, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse("TZ=UTC " + expression)
	f.must(err)
	place, err := time.LoadLocation(zone)
	f.must(err)
	return &reference{parsed.(*cron.SpecSchedule), place}
}

// next returns the first tick after t, or the zero time if there is none within five years.
func (s *reference) next(t time.Time) time.Time {
	if s.spec.Hour&everyHour == everyHour {
		return s.nextInRealTime(t)
	}
	for reading := s.reading(t); ; {
		if reading = s.spec.Next(reading); reading.IsZero() {
			return reading
		}
		if tick := s.firstAt(reading); tick.After(t) {
			return tick
		}
	}
}

// nextInRealTime searches one offset from UTC at a time. The parser's own search skips a day whose midnight is skipped.
func (s *reference) nextInRealTime(t time.Time) time.Time {
	for from := t; ; {
		offset := s.reading(from).Sub(from)
		reading := s.spec.Next(t.UTC().Add(offset))
		if reading.IsZero() {
			return reading
		}
		tick, change := reading.Add(-offset), s.changeAfter(from)
		if change.IsZero() || tick.Before(change) {
			return tick
		}
		from, t = change, change.Add(-time.Nanosecond)
	}
}

// changeAfter returns when the clocks may next change, or the zero time if never.
func (s *reference) changeAfter(t time.Time) time.Time {
	_, change := t.In(s.place).ZoneBounds()
	if !change.IsZero() && !change.After(t) { // past a zone's table, ZoneBounds ends a leap year one day early
		return t.Add(time.Hour)
	}
	return change
}

// reading returns what the wall clock shows at t, as a time in UTC.
func (s *reference) reading(t time.Time) time.Time {
	_, offset := t.In(s.place).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstAt returns the first instant at which the wall clock shows reading or later.
func (s *reference) firstAt(reading time.Time) time.Time {
	for t := reading.Add(-24 * time.Hour); ; {
		tick := t.Add(max(reading.Sub(s.reading(t)), 0))
		change := s.changeAfter(t)
		if change.IsZero() || tick.Before(change) {
			return tick
		}
		t = change
	}
}

func drawField(r *rand.Rand, low, high, near int) string {
	first := low + r.IntN(high-low+1)
	last := first + r.IntN(high-first+1)
	forms := []string{
		"*", "*", "*", "?", "*/1", fmt.Sprint(near), fmt.Sprint(first, ",", near), fmt.Sprint("*/", 2+r.IntN(5)), fmt.Sprint(first, "/", 1+r.IntN(5)),
		fmt.Sprint(first, "-", last), fmt.Sprint(first, "-", last, "/", 1+r.IntN(3), ",", near),
	}
	return forms[r.IntN(len(forms))]
}

// The years are past ones, about which every release of the time zone database agrees.
func TestTicksAgreeWithAReferenceAroundClockChanges(t *testing.T) {
	t.Parallel()
	f, r, cases := newFixture(t), rand.New(rand.NewPCG(1, 2)), 1500
	if soaking() {
		cases = 100_000
	}
	zones := strings.Fields(`Europe/Berlin CET America/New_York America/Santiago America/Havana America/Sao_Paulo America/St_Johns
		Australia/Lord_Howe Africa/Cairo Pacific/Apia Pacific/Auckland Antarctica/Troll`)
	for range cases {
		zone := zones[r.IntN(len(zones))]
		change := newReference(f, "* * * * *", zone).changeAfter(time.Date(2010+r.IntN(4), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, time.UTC))
		near := newReference(f, "* * * * *", zone).reading(change.Add(-time.Second)).Add(time.Duration(r.IntN(4)-1) * 30 * time.Minute)
		expression := strings.Join([]string{
			drawField(r, 0, 59, 0), drawField(r, 0, 59, near.Minute()), drawField(r, 0, 23, near.Hour()),
			drawField(r, 1, 28, near.Day()), drawField(r, 1, 12, int(near.Month())), drawField(r, 0, 6, int(near.Weekday())),
		}[r.IntN(2):], " ")
		spans := []int{2, 3600, 7200, 86400, 10 * 86400}
		span := spans[r.IntN(len(spans))]
		from := change.Add(time.Duration(r.IntN(span*3/2)-span) * time.Second)
		until := from.Add(time.Duration(r.IntN(2)*r.IntN(min(span, 7200))) * time.Second)

		want, wantLatest := newReference(f, expression, zone), from
		wantNext := want.next(from)
		for ; !wantNext.After(until); wantNext = want.next(wantNext) {
			wantLatest = wantNext
		}
		if latest, next := f.ticks(expression, zone, from, until); !latest.Equal(wantLatest) || !next.Equal(wantNext) {
			t.Fatalf("%q in %s, from %s until %s: got %s and %s, want %s and %s", expression, zone, from.UTC(), until.UTC(), latest, next, wantLatest, wantNext)
		}
	}
}
