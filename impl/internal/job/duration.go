package job

import (
	"strconv"
	"time"
)

// Duration is in JSON a number of microseconds, rounded up, which is PostgreSQL's precision.
type Duration time.Duration

func (d Duration) MarshalJSON() ([]byte, error) {
	return strconv.AppendInt(nil, (time.Duration(d) + time.Microsecond - 1).Microseconds(), 10), nil
}

func (d *Duration) UnmarshalJSON(text []byte) error {
	us, err := strconv.ParseInt(string(text), 10, 64)
	*d = Duration(time.Duration(us) * time.Microsecond)
	return err
}
