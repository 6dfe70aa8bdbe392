package enginetest

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

// Jobs are scheduled for the largest times of Go, .NET, Python, Java and PostgreSQL.
func TestNeverIsAcceptedAndCanBeListed(t *testing.T) {
	f := stillFixture(t)
	west, east := time.FixedZone("", -12*3600), time.FixedZone("", 14*3600)
	fromGo := []time.Time{
		time.Unix(math.MaxInt64, 0), time.Unix(math.MaxInt64-62135596801, 999999999), time.UnixMilli(math.MaxInt64),
		time.Date(9999, 12, 31, 23, 59, 59, 999999900, time.UTC), time.Date(9999, 12, 31, 23, 59, 59, 999999000, west),
	}
	for _, at := range fromGo {
		job := with(numbered(1, ""), func(j *impl.NewJob) { j.RunAt = at })
		f.enqueue(job)
		f.enqueue(job, job)
	}
	fromSQL := []string{"infinity", "9999-12-31T23:59:59.9999999Z", "9999-12-31 23:59:59.999999-12", "294276-12-31 23:59:59+00"}
	f.exec(`SELECT braid.enqueue('q', 'k', run_at => at::timestamptz) FROM unnest($1::text[]) at`, fromSQL)
	// As schema 1 stored it.
	f.exec(`UPDATE braid.deferred_jobs SET run_at = '10000-01-01 00:00+00' WHERE id = (SELECT min(id) FROM braid.deferred_jobs)`)
	wantEqual(f, "promoted", f.maintain().Promoted, nil)

	listed := 0
	for filter := (impl.JobFilter{State: impl.StateScheduled, Limit: 2}); listed == 0 || filter.After != ""; {
		page, err := f.Jobs(f.ctx, filter)
		f.must(err)
		for _, job := range page.Jobs {
			job.RunAt = job.RunAt.In(east)
			_, err := json.Marshal(job)
			f.must(err)
			wantEqual(f, "the year", job.RunAt.Year(), 9999)
			_, err = f.Why(f.ctx, job.ID)
			f.must(err)
		}
		listed, filter.After = listed+len(page.Jobs), page.Next
		wantEqual(f, "the listing goes on", listed > 0 && listed < 100, true)
	}
	wantEqual(f, "listed", listed, 3*len(fromGo)+len(fromSQL))
}

func TestTheEarliestTimesMeanNow(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(with(numbered(1, ""), func(j *impl.NewJob) { j.RunAt = time.Unix(math.MinInt64, 0) }))
	f.exec(`SELECT braid.enqueue('q', 'k', '2', run_at => '-infinity')`)
	f.wantClaim(1, 2)
}
