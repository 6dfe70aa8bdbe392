package store

import (
	"slices"
	"strconv"
	"time"
)

// Interval writes a duration, rounded up to PostgreSQL's precision, in a form that any driver can send.
// It returns "" for zero.
func Interval(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return strconv.FormatInt((d+time.Microsecond-1).Microseconds(), 10) + " microseconds"
}

func microseconds(us int64) time.Duration { return time.Duration(us) * time.Microsecond }

// orNull turns a zero value into SQL's NULL.
func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

// keyOrNull sends an ordering key as bytes.
func keyOrNull(key string) any {
	if key == "" {
		return nil
	}
	return []byte(key)
}

func ifChanged[T comparable](old, value T) any {
	if value == old {
		return nil
	}
	return value
}

// rowAfter is a row whose first columns go to leading, so that a scan starts after them.
type rowAfter struct {
	row     scanner
	leading []any
}

func (a rowAfter) Scan(dest ...any) error { return a.row.Scan(slices.Concat(a.leading, dest)...) }
