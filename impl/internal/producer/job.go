package producer

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/pack"
	"github.com/braid/braid/impl/internal/store"
)

// Job is impl.NewJob.
type Job struct {
	Queue, Kind string
	Args        []byte
	Key         string
	Priority    int
	MaxAttempts int
	Timeout     time.Duration
	Delay       time.Duration
	RunAt       time.Time
	Metadata    map[string]string
	Unique      Unique

	Encoded []byte // what Kind.New put in Args, which needs no second parse
	Err     error  // why Args could not be encoded
}

// Validate returns the error that an enqueue would, for any rule that needs no database.
func (j Job) Validate() error {
	_, err := j.check(nil, nil)
	return err
}

func (j *Job) args() []byte {
	if j.Args == nil {
		return []byte("{}")
	}
	return j.Args
}

// check returns the job's options: previous itself, if they are the same.
func (j *Job) check(previous *pack.Options, traceContext map[string]string) (*pack.Options, error) {
	if j.Err != nil {
		return nil, job.Errorf(job.ErrInvalid, "arguments: %w", j.Err)
	}
	if len(j.Key) > job.MaxKeyBytes {
		return nil, job.Errorf(job.ErrInvalid, "ordering key: %d bytes is over the limit of %d", len(j.Key), job.MaxKeyBytes)
	}
	checkArgs := job.CheckJSON
	if len(j.Encoded) > 0 && len(j.Args) == len(j.Encoded) && &j.Args[0] == &j.Encoded[0] {
		checkArgs = job.CheckJSONLimits
	}
	if err := checkArgs("arguments", j.args()); err != nil {
		return nil, err
	}
	o := pack.Options{
		Queue: j.Queue, Kind: j.Kind, Timeout: store.Interval(j.Timeout), RunAt: j.RunAt.UTC(), Delay: store.Interval(max(j.Delay, 0)),
		Priority: cmp.Or(j.Priority, job.DefaultPriority), MaxAttempts: cmp.Or(j.MaxAttempts, job.DefaultMaxAttempts),
	}
	err := errors.Join(job.CheckDuration("Timeout", j.Timeout), job.CheckDuration("Delay", max(j.Delay, 0)),
		j.uniqueOptions(&o), j.metadataOptions(&o, traceContext))
	switch {
	case err != nil:
		return nil, err
	case previous != nil && o == *previous:
		return previous, nil
	case o.Priority < 1 || o.Priority > job.LowestPriority:
		return nil, job.Errorf(job.ErrInvalid, "priority must be 1 to %d, not %d", job.LowestPriority, o.Priority)
	case o.MaxAttempts < 1 || o.MaxAttempts > job.MaxAttemptsLimit:
		return nil, job.Errorf(job.ErrInvalid, "MaxAttempts must be 1 to %d, not %d", job.MaxAttemptsLimit, o.MaxAttempts)
	case o.Delay != "" && !o.RunAt.IsZero():
		return nil, job.Errorf(job.ErrInvalid, "a job has Delay or RunAt, not both")
	case o.RunAt.Year() < 1 || o.RunAt.Year() > 9999:
		return nil, job.Errorf(job.ErrInvalid, "RunAt must be in the years 1 to 9999")
	}
	return new(o), cmp.Or(job.CheckName("queue", j.Queue), job.CheckName("kind", j.Kind))
}

func (j *Job) metadataOptions(o *pack.Options, traceContext map[string]string) error {
	if len(j.Metadata)+len(traceContext) == 0 {
		return nil
	}
	if err := job.CheckMetadata(j.Metadata); err != nil {
		return err
	}
	all := make(map[string]string, len(j.Metadata)+len(traceContext))
	maps.Copy(all, traceContext)
	maps.Copy(all, j.Metadata)
	encoded, err := json.Marshal(all)
	o.Metadata = string(encoded)
	return err
}
