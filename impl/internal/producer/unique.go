package producer

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/zeebo/blake3"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/pack"
	"github.com/braid/braid/impl/internal/store"
)

// Unique is impl.Unique, held by value.
type Unique struct {
	Set        bool
	Key        string
	UntilEnded bool
	Period     time.Duration
	Replace    bool
	MaxWait    time.Duration
}

// Fingerprint is nil for a job that is not unique.
func (j Job) Fingerprint() []byte {
	if !j.Unique.Set {
		return nil
	}
	sum := blake3.Sum256(j.appendKindAndKey([]byte(j.Queue + "\x00")))
	return sum[:]
}

func (j *Job) appendKindAndKey(to []byte) []byte {
	to = append(to, j.Kind+"\x00"+j.Unique.Key...)
	if j.Unique.Key == "" {
		to = append(to, j.args()...)
	}
	return to
}

func (j *Job) describeUnique(o *job.Options, h *pack.Header) error {
	switch u := j.Unique; {
	case !u.Set:
		return nil
	case u.Period != 0 && u.UntilEnded:
		return job.Errorf(job.ErrInvalid, "a job is unique until it ends or for a period, not both")
	case u.Replace && (u.Period != 0 || u.UntilEnded):
		return job.Errorf(job.ErrInvalid, "a job that replaces its twin is unique until it is claimed, not until it ends or for a period")
	case u.MaxWait != 0 && !u.Replace:
		return job.Errorf(job.ErrInvalid, "a longest wait is only for a job that replaces its twin")
	case u.Period != 0:
		// Its fingerprint outlives it, so the job need not know.
	case u.UntilEnded:
		o.UniqueUntil = "ended"
	default:
		o.UniqueUntil = "claimed"
	}
	digest := sha256.Sum256(j.appendKindAndKey(nil))
	h.Unique = &pack.Unique{
		Fingerprint: hex.EncodeToString(j.Fingerprint()), Digest: hex.EncodeToString(digest[:]), Period: store.Interval(j.Unique.Period),
		Replace: j.Unique.Replace, MaxWait: store.Interval(j.Unique.MaxWait),
	}
	return cmp.Or(job.CheckDuration("the unique period", j.Unique.Period), job.CheckDuration("the longest wait", j.Unique.MaxWait))
}
