package job

import "time"

// never stands for every later time. It is in the year 9999 in every zone, so JSON and drivers can hold it.
var never = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)

// BoundedTime returns t, unless it is past what can be stored and shown. braid.enqueue has the same bounds.
func BoundedTime(t time.Time) time.Time {
	switch {
	case t.Unix() >= never.Unix(): // After takes time.Unix(math.MaxInt64, 0) for the past
		return never.In(t.Location())
	case t.Unix() < 0 && !t.IsZero():
		return time.Unix(0, 0).In(t.Location())
	}
	return t
}
