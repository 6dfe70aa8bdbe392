package enginetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// unlikeJobs returns numbered jobs from 0, of which no two neighbours have the same options.
func unlikeJobs(count int) []impl.NewJob {
	jobs := numberedRange(0, count-1, "")
	for n := range jobs {
		j := &jobs[n]
		j.Kind, j.Key = "kind-"+strconv.Itoa(n%4), []string{"", "a", "\x00\xff", "", "a"}[n%5]
		j.MaxAttempts, j.Timeout = 10+n%3, time.Duration(n%3)*(time.Hour+time.Microsecond)
		if n%2 == 1 {
			j.Metadata = map[string]string{"request": strconv.Itoa(n), "kind": "null", "": `"é\`}
		}
	}
	return jobs
}

// optionsText is the options of a job that every reader shows.
func optionsText(kind, key string, maxAttempts int, timeout time.Duration, metadata map[string]string) string {
	return fmt.Sprintf("%s %q %d %s %q", kind, key, maxAttempts, timeout, metadata)
}

// wantOwnOptions checks what some claims and all readers say of the unlike jobs that have these ids.
func (f *fixture) wantOwnOptions(stage string, ids []int64, claimed []*impl.RawJob) {
	f.t.Helper()
	sent := unlikeJobs(len(ids))
	check := func(reader string, id int64, args json.RawMessage, got string) {
		f.t.Helper()
		j := sent[slices.Index(ids, id)]
		wantEqual(f, fmt.Sprintf("%s, job %s from %s", stage, j.Args, reader), string(args)+" "+got,
			string(j.Args)+" "+optionsText(j.Kind, j.Key, j.MaxAttempts, j.Timeout, j.Metadata))
	}
	for _, j := range claimed {
		check("a claim", j.ID, j.Args, optionsText(j.Kind, j.Key, j.MaxAttempts, j.Timeout, j.Metadata))
	}
	page, err := f.Jobs(f.ctx, impl.JobFilter{Limit: 1000})
	f.must(err)
	wantEqual(f, stage+", jobs listed", len(page.Jobs), len(ids))
	for _, j := range append(page.Jobs, f.job(ids[1]), f.job(ids[len(ids)-1])) {
		check("Jobs or Job", j.ID, j.Args, optionsText(j.Kind, j.Key, j.MaxAttempts, j.Timeout, j.Metadata))
	}

	var j impl.JobInfo
	var args, metadata string
	var key []byte
	rows, _ := f.pool.Query(f.ctx, `SELECT id, args::text, kind, ordering_key_bytes, max_attempts, coalesce(timeout, '0'),
		coalesce(metadata, 'null')::text FROM braid.jobs`)
	read, err := pgx.ForEachRow(rows, []any{&j.ID, &args, &j.Kind, &key, &j.MaxAttempts, &j.Timeout, &metadata}, func() error {
		j.Metadata = nil
		f.must(json.Unmarshal([]byte(metadata), &j.Metadata))
		check("the view", j.ID, json.RawMessage(args), optionsText(j.Kind, string(key), j.MaxAttempts, j.Timeout, j.Metadata))
		return nil
	})
	f.must(err)
	wantEqual(f, stage+", rows of the view", int(read.RowsAffected()), len(ids))
}

func TestUnlikeJobsSharePacksAndKeepTheirOwnOptions(t *testing.T) {
	const count = 30
	f := stillFixture(t)
	ids := idsOf(f.enqueue(unlikeJobs(count)...))
	wantEqual(f, "packs", f.packsBySlot()[0], 1)
	f.wantOwnOptions("with no place", ids, nil)
	wantEqual(f, "jobs of one kind", f.inspectIDs(impl.JobFilter{Kind: "kind-3", Key: "a"}), []int64{ids[11], ids[19]})
	jobs := f.wantClaim(counting(0, count-1)...)
	f.wantOwnOptions("claimed", ids, jobs)

	// Half are retried and half snoozed, so that their pasts differ too.
	for n, job := range jobs {
		f.must(f.Fail(f.ctx, job.Lease, []error{impl.RetryAfter(errors.New("error "+strconv.Itoa(n)), 0), impl.Snooze(0)}[n%2]))
	}
	f.wantOwnOptions("scheduled", ids, nil)
	f.maintain()
	jobs = f.wantClaim(counting(0, count-1)...)
	f.wantOwnOptions("retried", ids, jobs)
	for n, job := range jobs {
		wantEqual(f, "attempt", job.Attempt, 2-n%2)
		wantEqual(f, "errors", errorTexts(f.job(job.ID)), [][]string{{"error " + strconv.Itoa(n)}, nil}[n%2])
	}

	wantEqual(f, "rescued", f.expireLeases(), ids)
	f.wantOwnOptions("rescued", ids, nil)
	f.setStrict(true)
	jobs = f.claim(count)
	f.wantCounts(map[impl.State]int64{impl.StateRunning: 14, impl.StateBlocked: 16})
	f.wantOwnOptions("parked", ids, jobs)
	f.expireLeases()

	_, err := f.MoveQueue(f.ctx, "q", "to", nil)
	f.must(err)
	jobs = f.claimFrom("to", count)
	wantEqual(f, "moved", len(jobs), count)
	f.wantOwnOptions("moved", ids, jobs)
	for _, job := range jobs {
		f.kill(job)
	}
	f.wantOwnOptions("dead", ids, nil)

	f.must(f.UpdateQueue(f.ctx, "to", func(s *impl.QueueSettings) { s.Strict = true }))
	_, err = f.Redrive(f.ctx, ids...)
	f.must(err)
	jobs = f.consume("to", count)
	wantEqual(f, "redriven", len(jobs), count)
	f.wantOwnOptions("redriven, released from their lines and completed", ids, jobs)
}

// A line may hold a whole pack of one key in one row, but only if its jobs differ in nothing but their arguments.
func TestStrictKeysUnlikeJobsOfOneKeyKeepTheirOptionsInTheLine(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numbered(0, "a"))
	holder := f.wantClaim(0)
	sent := numberedRange(1, 400, "a")
	for i := range sent {
		sent[i].Kind = "kind-" + strconv.Itoa(i%3)
	}
	f.enqueue(sent...)
	wantEqual(f, "claimed", len(f.claim(1)), 0)
	f.wantCounts(map[impl.State]int64{impl.StateRunning: 1, impl.StateBlocked: 400})
	f.complete(holder...)
	f.setStrict(false)
	for i, job := range f.wantClaim(counting(1, 400)...) {
		wantEqual(f, "kind", job.Kind, sent[i].Kind)
	}
}

func TestKeyOrderHoldsOnlyTheKeyedJobsOfAMixedPack(t *testing.T) {
	f := stillFixture(t)
	key := keyOn(1, 2)
	f.enqueue(numbered(1, key))
	f.setWidth(2)
	if f.enqueue(numbered(0, ""))[0].Shard == 1 { // then the rotor's next turn is shard 0
		f.enqueue(numbered(0, ""))
	}
	f.enqueue(numbered(2, ""), numbered(3, key), numbered(4, ""))
	wantEqual(f, "the newest pack's size", queryOne[int](f, `SELECT size FROM braid.packs ORDER BY id DESC LIMIT 1`), 3)

	busy := f.begin(pgx.ReadCommitted)
	f.execIn(busy, `SELECT pg_advisory_xact_lock(braid.claim_lock_key(braid.lane_id('q', 2, 0)))`)
	wantEqual(f, "claimed while the older keyed job is out of reach", slices.Max(numbersOf(f.claim(10))), 2)
	f.must(busy.Rollback(f.ctx))
	f.wantClaim(1, 0, 3, 4)
}
