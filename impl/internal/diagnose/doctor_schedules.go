package diagnose

import (
	"context"
	"fmt"
	"time"

	"github.com/braid/braid/impl/internal/store"
)

// mostFailingSchedules is how many are named. One cause, such as a queue's setting, may stop thousands.
const mostFailingSchedules = 10

func (d *doctor) checkSchedules(ctx context.Context) error {
	failing, err := d.store.Schedules(ctx, store.ScheduleFilter{Failing: true, Limit: mostFailingSchedules})
	for _, s := range failing {
		d.report(Finding{
			Cause: "schedule_failing", Queue: s.Queue,
			Text: fmt.Sprintf("Schedule %q could not enqueue its job for %s: %s. Workers go on trying.",
				s.Name, s.NextTick.UTC().Format(time.RFC3339), firstLine(s.Fault)),
			Remedy: "Remove the cause, or set the schedule again with another job. `braid schedule list --failing` shows all such schedules.",
		})
	}
	return err
}
