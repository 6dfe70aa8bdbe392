package impl

import (
	"time"

	"github.com/braid/braid/impl/internal/worker"
)

// Periodic enqueues a job once for each tick of a schedule, however many workers list it.
// If ticks pass while no worker is running, one job is enqueued for the latest of them.
// The job's metadata has that time, in RFC 3339, under "tick".
//
// It is a [Schedule] that fires only while a worker lists it. Where workers differ, the one that
// started last holds. A changed Schedule or Location starts with its first tick from then.
type Periodic struct {
	// Name is what workers know the schedule by. The default is the job's kind; then Work
	// refuses to start while another worker lists a different job of that kind.
	Name string
	// Schedule is a cron expression of five fields, or six with seconds first, or one of
	// @hourly, @daily, @weekly, @monthly, @yearly and @every with a duration.
	Schedule string
	// Location is the schedule's time zone. The default is UTC. When the clocks change, a time
	// that happens twice ticks the first time, and one that is skipped ticks right after the jump.
	Location *time.Location
	Job      NewJob
}

func (p Periodic) internal() worker.Periodic {
	return worker.Periodic{Name: p.Name, Schedule: p.Schedule, Location: p.Location, Job: p.Job.internal()}
}
