package enginetest

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// Every pair of ways to end an attempt, with the first stopped between its write and its commit.
func TestOneOutcomeInEveryRace(t *testing.T) {
	f := stillFixture(t)
	type ending struct {
		name   string
		state  impl.State
		decide func(*impl.RawJob) error
	}
	endings := []ending{
		{"Complete", impl.StateCompleted, func(j *impl.RawJob) error { return f.Complete(f.ctx, j.Lease) }},
		{"CompleteTx", impl.StateCompleted, func(j *impl.RawJob) error {
			return pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { return f.CompleteTx(f.ctx, tx, j.Lease) })
		}},
		{"Fail", impl.StateScheduled, func(j *impl.RawJob) error { return f.Fail(f.ctx, j.Lease, impl.Snooze(time.Hour)) }},
		{"Cancel", impl.StateCancelled, func(j *impl.RawJob) error { return f.Cancel(f.ctx, j.ID) }},
		{"Rescue", impl.StateReady, func(*impl.RawJob) error {
			rescued, err := f.Rescue(f.ctx)
			if err == nil && len(rescued) == 0 {
				return impl.ErrLeaseLost
			}
			return err
		}},
	}
	for _, winner := range endings {
		for _, loser := range endings {
			// A cancel that loses to these goes on to cancel the job in its new state.
			cancelsAfter := loser.name == "Cancel" && (winner.name == "Fail" || winner.name == "Rescue")
			t.Run(winner.name+" before "+loser.name, func(t *testing.T) {
				f := f.in(t)
				f.enqueue(numbered(1, ""))
				job := f.wantClaim(1)[0]
				f.passTime(leaseLength)
				resume := f.breakpoint("AFTER INSERT ON braid.outcomes FOR EACH ROW")
				won := f.spawn(func() error { return winner.decide(job) })
				f.awaitBlocked(1)
				lost := f.spawn(func() error { return loser.decide(job) })
				if loser.name == "Rescue" && winner.name != "Rescue" {
					f.wantErr(lost(), impl.ErrLeaseLost) // it skips what it would wait for
				} else {
					f.awaitBlocked(2)
				}
				resume()
				f.must(won())

				switch {
				case cancelsAfter:
					f.must(lost())
					f.wantState(job.ID, impl.StateCancelled)
					return
				case loser.name == "Cancel":
					f.wantErr(lost(), impl.ErrWrongState)
				default:
					f.wantErr(lost(), impl.ErrLeaseLost)
				}
				wantEqual(f, "rescued afterwards", f.expireLeases(), nil)
				f.wantState(job.ID, winner.state)
				wantEqual(f, "jobs that run again", len(f.consume("q", 10)) == 1, winner.name == "Rescue")
			})
		}
	}
}

func TestOneOutcomeWhenAJobCompletesBetweenTheRescuersReadAndItsWrite(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	job := f.wantClaim(1)[0]
	f.passTime(leaseLength)
	resume := f.breakpoint("BEFORE INSERT ON braid.outcomes FOR EACH ROW")
	var rescued []int64
	wait := f.spawn(func() (err error) {
		rescued, err = f.Rescue(f.ctx)
		return err
	})
	f.awaitBlocked(1)
	f.impatient().complete(job)
	resume()
	f.must(wait())

	wantEqual(f, "rescued", rescued, nil)
	f.wantState(job.ID, impl.StateCompleted)
	f.wantClaim()
}

func TestOneOutcomeForEachLeaseOfABatch(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(0, 4, "")...)
	jobs := f.claim(5)
	f.must(f.Cancel(f.ctx, jobs[1].ID))
	f.complete(jobs[3])

	all := []impl.Lease{jobs[4].Lease, jobs[3].Lease, jobs[2].Lease, jobs[1].Lease, jobs[0].Lease, jobs[0].Lease}
	for _, err := range []error{f.Extend(f.ctx, all...), f.Complete(f.ctx, all...)} {
		lost, ok := errors.AsType[*impl.LeaseLostError](err)
		if !ok {
			t.Fatalf("got %v, want the lost leases", err)
		}
		wantEqual(f, "lost", lost.Jobs, []int64{jobs[1].ID, jobs[3].ID})
	}
	f.wantCounts(map[impl.State]int64{impl.StateCompleted: 4, impl.StateCancelled: 1})
	f.wantErr(f.Complete(f.ctx, impl.Lease{}), impl.ErrInvalid)
}

func TestOneOutcomeForAVeryLateWorker(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""))
	late := f.wantClaim(1)[0]
	f.expireLeases()
	again := f.wantClaim(1)[0]
	for turn := range 5 { // the last brings the ring back to the slot that the late lease names
		f.wantErr(f.Extend(f.ctx, late.Lease), impl.ErrLeaseLost)
		f.wantErr(f.Complete(f.ctx, late.Lease), impl.ErrLeaseLost)
		f.wantErr(f.Fail(f.ctx, late.Lease, errors.New("late")), impl.ErrLeaseLost)
		if turn < 4 {
			f.turnRing(again)
		}
	}
	f.complete(again)
}

func TestOneOutcomeNeedsTheLeasesToken(t *testing.T) {
	f, elsewhere := stillFixture(t), newFixture(t)
	f.enqueue(numbered(1, ""))
	elsewhere.enqueue(numbered(1, ""))
	job, samePlace := f.wantClaim(1)[0], elsewhere.wantClaim(1)[0]
	f.wantErr(f.Complete(f.ctx, samePlace.Lease), impl.ErrLeaseLost)
	f.wantErr(f.CompleteTx(f.ctx, f.begin(pgx.ReadCommitted), samePlace.Lease), impl.ErrLeaseLost)
	f.complete(job)
}

func TestNoLossAHealthyJobIsLeftAloneAndASilentOneIsRescued(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numbered(1, ""), numbered(2, ""), with(numbered(3, ""), func(j *impl.NewJob) { j.Timeout = 5 * leaseLength }))
	jobs := f.wantClaim(1, 2, 3)
	healthy, silent, overdue := jobs[0], jobs[1], jobs[2]

	rescuedAfter := map[int64]time.Duration{}
	for elapsed := leaseLength / 2; elapsed <= 10*leaseLength; elapsed += leaseLength / 2 {
		f.passTime(leaseLength / 2)
		f.passThrough()
		for _, id := range f.maintain().Rescued {
			rescuedAfter[id] = elapsed
		}
		f.must(f.Extend(f.ctx, healthy.Lease))
		if rescuedAfter[overdue.ID] == 0 {
			f.must(f.Extend(f.ctx, overdue.Lease))
		}
	}
	wantEqual(f, "rescues", rescuedAfter, map[int64]time.Duration{silent.ID: leaseLength, overdue.ID: 6 * leaseLength})
	for id, reason := range map[int64]string{silent.ID: "heartbeat", overdue.ID: "deadline"} {
		if errs := f.job(id).Errors; len(errs) != 1 || !strings.Contains(errs[0].Error, reason) {
			t.Errorf("job %d has the errors %v, want one about its %s", id, errs, reason)
		}
	}
	f.complete(healthy)
	f.wantClaim(2, 3)
}

func TestOneOutcomeTakesNoLockForEachAttempt(t *testing.T) {
	const many = 10_000
	f := stillFixture(t)
	f.enqueue(numberedRange(1, many, "")...)
	resume := f.breakpoint("AFTER INSERT ON braid.outcomes FOR EACH STATEMENT")
	jobs := f.claim(many)
	const held = `SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
		WHERE d.datname = current_database() AND l.locktype = 'advisory'`
	wantEqual(f, "advisory locks while jobs run, the breakpoint's included", queryOne[int](f, held), 1)

	leases := make([]impl.Lease, many)
	for i, job := range jobs {
		leases[i] = job.Lease
	}
	wait := f.spawn(func() error { return f.Complete(f.ctx, leases...) })
	f.awaitBlocked(1)
	if n := queryOne[int](f, held); n > 10 {
		t.Errorf("completing %d jobs holds %d advisory locks", many, n)
	}
	resume()
	f.must(wait())
}

func TestNoLossOfAwkwardArgumentsOrErrors(t *testing.T) {
	f := stillFixture(t)
	for _, args := range []string{
		`{"z": "\u0000", "a": "\ud800", "z": 18446744073709551615}`, " [ 1.10 , -0 , 1E400, 9007199254740993 ]\n", `"é😀\/"`, `null`,
	} {
		f.enqueue(with(numbered(0, "\x00\xff"), func(j *impl.NewJob) { j.Args = json.RawMessage(args) }))
		f.exec(`SELECT braid.enqueue('q', 'k', $1::text::json)`, args)
		wantEqual(f, "in the view", queryAll[string](f, `SELECT concat(args, left(ordering_key, 0)) FROM braid.jobs WHERE state = 'ready'`), []string{args, args})

		for _, job := range f.claim(2) {
			wantEqual(f, "claimed", string(job.Args), args)
			f.must(f.Fail(f.ctx, job.Lease, impl.Permanent(errors.New("a\x00b\xffc "+strings.Repeat("é", 5000)))))
			dead := f.job(job.ID)
			wantEqual(f, "once dead", string(dead.Args), args)
			if text := dead.Errors[0].Error; !strings.HasPrefix(text, "a\uFFFDb\uFFFDc é") || !utf8.ValidString(text) || len(text) > 4200 {
				t.Fatalf("the error was kept as %d bytes: %.20q", len(text), text)
			}
		}
	}
	for _, args := range []string{"\"\xff\"", "\"\x00\"", "", "{", "1 2"} {
		_, err := f.Enqueue(f.ctx, with(numbered(0, ""), func(j *impl.NewJob) { j.Args = json.RawMessage(args) }))
		f.wantErr(err, impl.ErrInvalid)
	}
}
