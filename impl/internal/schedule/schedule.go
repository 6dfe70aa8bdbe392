// Package schedule turns cron expressions into ticks, with one rule for clock changes.
package schedule

import (
	"errors"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

const everyHour = 1<<24 - 1

// Schedule is a series of ticks. One that names its hours follows the wall clock: a time that
// happens twice ticks the first time, and one that is skipped ticks when the clock has jumped.
// One that runs in every hour follows real time.
type Schedule struct {
	every time.Duration
	spec  cron.SpecSchedule
	place *time.Location // whose wall clock spec, which is in UTC, stands for
}

// Parse reads five or six fields, or a descriptor such as @daily or @every 5m.
func Parse(expression string, place *time.Location) (*Schedule, error) {
	if strings.Contains(expression, "TZ=") {
		return nil, errors.New("the time zone goes in Location")
	}
	if text, ok := strings.CutPrefix(strings.TrimSpace(expression), "@every "); ok {
		// The parser would round it without a word.
		if every, err := time.ParseDuration(text); err == nil && (every <= 0 || every%time.Second != 0) {
			return nil, errors.New("@every takes a positive, whole number of seconds")
		}
	}
	parsed, err := parser.Parse("TZ=UTC " + withSundayAsZero(expression))
	if err != nil {
		return nil, err
	}
	if place == nil {
		place = time.UTC
	}
	s := &Schedule{place: place}
	switch parsed := parsed.(type) {
	case cron.ConstantDelaySchedule:
		s.every = parsed.Delay
	case *cron.SpecSchedule:
		s.spec = *parsed
	}
	// Next would search an empty field of seconds for five years, one second at a time.
	if s.every == 0 && s.spec.Second == 0 || s.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("no date matches it")
	}
	return s, nil
}

// Next returns the first tick after t, or the zero time if there is none within five years.
func (s *Schedule) Next(t time.Time) time.Time {
	if s.every > 0 {
		return t.Truncate(s.every).Add(s.every)
	}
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
func (s *Schedule) nextInRealTime(t time.Time) time.Time {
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
func (s *Schedule) changeAfter(t time.Time) time.Time {
	_, change := t.In(s.place).ZoneBounds()
	if !change.IsZero() && !change.After(t) { // past a zone's table, ZoneBounds ends a leap year one day early
		return t.Add(time.Hour)
	}
	return change
}

// reading returns what the wall clock shows at t, as a time in UTC.
func (s *Schedule) reading(t time.Time) time.Time {
	_, offset := t.In(s.place).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstAt returns the first instant at which the wall clock shows reading or later.
func (s *Schedule) firstAt(reading time.Time) time.Time {
	for t := reading.Add(-24 * time.Hour); ; {
		tick := t.Add(max(reading.Sub(s.reading(t)), 0))
		change := s.changeAfter(t)
		if change.IsZero() || tick.Before(change) {
			return tick
		}
		t = change
	}
}

// Latest returns the last tick after since and not after now, if there is one.
func (s *Schedule) Latest(since, now time.Time) (latest time.Time, found bool) {
	// Looking back by growing steps spares a walk over every tick of a long outage.
	for back := time.Second; !found; back *= 2 {
		from := now.Add(-back)
		whole := back <= 0 || !from.After(since)
		if whole {
			from = since
		}
		for tick := s.Next(from); !tick.IsZero() && !tick.After(now); tick = s.Next(tick) {
			latest, found = tick, true
		}
		if whole {
			break
		}
	}
	return latest, found
}
