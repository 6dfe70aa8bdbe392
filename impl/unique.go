package impl

import (
	"encoding/hex"
	"time"

	"github.com/zeebo/blake3"

	"github.com/braid/braid/impl/internal/pack"
)

// Unique makes a job a duplicate of any other with the same queue, kind and Key. By default that
// lasts only until the first is claimed: a job that has started may have missed what its duplicate
// was meant to announce. Key has nothing to do with the ordering key.
type Unique struct {
	_ extensible
	// Key is what must match. The default is the arguments, byte for byte.
	Key string
	// UntilEnded keeps duplicates out until the job is completed, cancelled or dead.
	UntilEnded bool
	// Period, instead, allows one job in each period, whatever becomes of it.
	// Periods are counted from 1970 UTC, on the database's clock.
	Period time.Duration
}

// Fingerprint returns what identifies a unique job, for producers that call braid.enqueue:
// the BLAKE3 of the queue, a NUL, the kind, a NUL and the unique key. It is nil if Unique is.
func (j NewJob) Fingerprint() []byte {
	if j.Unique == nil {
		return nil
	}
	identity := []byte(j.Queue + "\x00" + j.Kind + "\x00" + j.Unique.Key)
	if j.Unique.Key == "" {
		identity = append(identity, j.args()...)
	}
	sum := blake3.Sum256(identity)
	return sum[:]
}

func (j *NewJob) uniqueOptions(o *pack.Options) error {
	switch u := j.Unique; {
	case u == nil:
		return nil
	case u.Period != 0 && u.UntilEnded:
		return errorf(ErrInvalid, "a job is unique until it ends or for a period, not both")
	case u.Period != 0:
		o.Period = interval(u.Period)
	case u.UntilEnded:
		o.UniqueUntil = "ended"
	default:
		o.UniqueUntil = "claimed"
	}
	o.Fingerprint = hex.EncodeToString(j.Fingerprint())
	return checkDuration("the unique period", j.Unique.Period)
}
