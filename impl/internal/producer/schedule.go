package producer

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/pack"
	"github.com/braid/braid/impl/internal/store"
)

// Schedule is impl.Schedule.
type Schedule struct {
	Name, Cron, Zone string
	Job              Job
}

// Prepare checks all that needs no database. The job gets no trace context, since it outlives the call.
func (s Schedule) Prepare() (store.Schedule, error) {
	if text := s.Cron + " " + s.Zone; !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return store.Schedule{}, job.Errorf(job.ErrInvalid, "schedule %.100q and zone %.100q must be UTF-8 with no NUL", s.Cron, s.Zone)
	}
	header, err := s.Job.header(nil)
	return store.Schedule{
		Name: s.Name, Cron: s.Cron, Zone: cmp.Or(s.Zone, "UTC"), Job: &pack.Job{Header: header, Args: s.Job.args(), Key: s.Job.Key},
	}, cmp.Or(err, s.Job.checkBytes(), job.CheckName("schedule", s.Name))
}
