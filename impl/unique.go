package impl

import (
	"time"

	"github.com/braid/braid/impl/internal/producer"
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
	// Replace, instead, gives the first job the duplicate's arguments, options and run time. With a Delay that is a
	// debounce, since each duplicate extends the wait. Once the first has started, a duplicate is a new job.
	Replace bool
	// MaxWait, with Replace, keeps the run time within this long of the first job's enqueue.
	MaxWait time.Duration
}

func (u *Unique) internal() producer.Unique {
	if u == nil {
		return producer.Unique{}
	}
	return producer.Unique{Set: true, Key: u.Key, UntilEnded: u.UntilEnded, Period: u.Period, Replace: u.Replace, MaxWait: u.MaxWait}
}

// Fingerprint returns what identifies a unique job, as braid.enqueue's unique_fingerprint:
// the BLAKE3 of the queue, a NUL, the kind, a NUL and the unique key. It is nil if Unique is.
func (j NewJob) Fingerprint() []byte {
	return j.internal().Fingerprint()
}
