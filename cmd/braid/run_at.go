package main

import (
	"regexp"
	"time"
)

// farFuture matches PostgreSQL's last time, and the long years that Java, JavaScript and Go write for theirs.
var farFuture = regexp.MustCompile(`^(infinity|\+?0*[1-9]\d{4,}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)?)$`)

// lastSecond matches the largest times of Python and .NET, which have no zone and need none.
var lastSecond = regexp.MustCompile(`^9999-12-31[T ]23:59:59(\.\d+)?(Z|[+-]\d\d:\d\d)?$`)

func parseRunAt(text string) (time.Time, error) {
	if farFuture.MatchString(text) || lastSecond.MatchString(text) {
		return time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}, usagef("--run-at must be a time with its zone, such as 2030-01-31T09:00:00Z, not %q", text)
	}
	return at, nil
}
