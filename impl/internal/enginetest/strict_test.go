package enginetest

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

func strictFixture(t *testing.T) *fixture {
	t.Helper()
	f := stillFixture(t)
	f.setStrict(true)
	return f
}

func (f *fixture) kill(job *impl.RawJob) {
	f.t.Helper()
	f.must(f.Fail(f.ctx, job.Lease, impl.Permanent(errors.New("no"))))
}

// wantOneByOne completes numbered jobs, each of which must be all that a claim can take.
func (f *fixture) wantOneByOne(numbers ...int) {
	f.t.Helper()
	for _, n := range numbers {
		job := f.wantClaim(n)[0]
		f.wantClaim()
		f.complete(job)
	}
}

func TestStrictKeysThroughRetriesSnoozesRescuesAndWidths(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numbered(1, "a"), numbered(2, "a"))
	for i, setback := range []error{errors.New("once"), errors.New("twice"), impl.Snooze(time.Second), nil} {
		job := f.wantClaim(1)[0]
		f.setWidth(2 + 3*i)
		f.enqueue(numbered(3+i, "a"))
		if setback != nil {
			f.must(f.Fail(f.ctx, job.Lease, setback))
		}
		f.wantClaim()
		f.turnRing()
	}
	f.wantOneByOne(counting(1, 6)...)
	wantEqual(f, "keys held", queryOne[int](f, `SELECT count(*) FROM braid.key_holders`), 0)
}

func TestStrictKeysAClaimOfAHundredOfOneKeyGetsOne(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 100, "a")...)
	jobs := f.claim(100)
	wantEqual(f, "claimed", numbersOf(jobs), []int{1})
	f.wantCounts(map[impl.State]int64{impl.StateRunning: 1, impl.StateBlocked: 99})

	// Other keys and jobs with no key go on, and the line pins no slot.
	f.enqueue(numbered(101, "b"), numbered(102, ""), numbered(103, ""))
	f.complete(f.wantClaim(101, 102, 103)...)
	f.must(f.Fail(f.ctx, jobs[0].Lease, impl.Snooze(time.Hour)))
	f.turnRing()
	wantEqual(f, "packs by slot", f.packsBySlot(), make([]int, 4))
	f.must(f.Retry(f.ctx, jobs[0].ID))
	f.wantOneByOne(1, 2, 3)
}

func TestStrictKeysADeadJobHoldsItsKey(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(with(numbered(1, "a"), func(j *impl.NewJob) { j.MaxAttempts = 1 }))
	f.enqueue(numberedRange(2, 3, "a")...)
	id := f.wantClaim(1)[0].ID
	f.expireLeases()
	f.wantState(id, impl.StateDead)
	f.enqueue(numberedRange(4, 7, "a")...)

	// The redriven job enters its lane behind these, and still runs first.
	_, err := f.Redrive(f.ctx, id)
	f.must(err)
	f.wantOneByOne(1)

	second := f.wantClaim(2)[0]
	f.kill(second)
	f.wantClaim()
	_, err = f.Discard(f.ctx, second.ID)
	f.must(err)

	f.kill(f.wantClaim(3)[0])
	f.wantClaim()
	f.setQueue(func(s *impl.QueueSettings) { s.MoveOn = true })
	fourth := f.wantClaim(4)[0]
	f.kill(fourth)

	// A job that has given its key up goes to the end of the line.
	_, err = f.Redrive(f.ctx, fourth.ID)
	f.must(err)
	f.wantOneByOne(5, 6, 7, 4)
}

func TestStrictKeysWhenMoveOnMeetsARedrive(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 2, "a")...)
	dead := f.wantClaim(1)[0]
	f.kill(dead)
	operator := f.begin(pgx.ReadCommitted)
	f.execIn(operator, `UPDATE braid.queue_meta SET move_on = true`)
	redriven := f.spawn(func() error {
		_, err := f.Redrive(f.ctx, dead.ID)
		return err
	})
	f.awaitBlocked(1)
	f.must(operator.Commit(f.ctx))
	f.must(redriven())
	f.wantOneByOne(2, 1)
}

func TestStrictKeysThroughCancelsAndMoves(t *testing.T) {
	f := strictFixture(t)
	ids := f.enqueue(numberedRange(0, 6, "a")...)
	f.wantClaim(0)
	f.must(f.Cancel(f.ctx, ids[2].ID)) // in the line
	f.wantClaim()
	f.must(f.Cancel(f.ctx, ids[0].ID))     // running
	f.must(f.Cancel(f.ctx, ids[1].ID))     // released, and not yet claimed
	f.must(f.Move(f.ctx, ids[3].ID, "to")) // likewise
	f.must(f.Fail(f.ctx, f.wantClaim(4)[0].Lease, errors.New("again")))
	f.must(f.Cancel(f.ctx, ids[4].ID)) // waiting out its backoff
	f.wantOneByOne(5, 6)
}

func TestStrictKeysWhenTheLastJobEndsAsTheNextIsParked(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numbered(1, "a"))
	holder := f.wantClaim(1)[0]

	// The claim has found the key taken, and the completion must not miss the job that it is parking.
	f.enqueue(numbered(2, "a"))
	resume := f.breakpoint("AFTER INSERT ON braid.blocked_jobs FOR EACH ROW")
	claimed := f.spawnClaim(1)
	f.awaitBlocked(1)
	completed := f.spawn(func() error { return f.Complete(f.ctx, holder.Lease) })
	f.awaitBlocked(2)
	resume()
	wantEqual(f, "claimed", len(claimed()), 0)
	f.must(completed())
	holder = f.wantClaim(2)[0]

	// The completion has found no line, and the claim must not park behind a key that is being freed.
	resume = f.breakpoint("AFTER INSERT ON braid.filed_keys FOR EACH ROW")
	completed = f.spawn(func() error { return f.Complete(f.ctx, holder.Lease) })
	f.awaitBlocked(1)
	f.impatient().enqueue(numbered(3, "a"))
	claimed = f.spawnClaim(1)
	f.awaitBlocked(2)
	resume()
	f.must(completed())
	jobs := claimed()
	wantEqual(f, "claimed", numbersOf(jobs), []int{3})

	// CompleteTx takes no lock, so the job is parked and the commit's release finds it.
	tx := f.begin(pgx.RepeatableRead)
	f.must(f.CompleteTx(f.ctx, tx, jobs[0].Lease))
	next := f.enqueue(numbered(4, "a"))[0].ID
	f.impatient().wantClaim()
	f.must(tx.Commit(f.ctx))
	f.maintain()
	f.wantState(next, impl.StateReady)
	f.wantClaim(4)
}

func TestStrictKeysAScheduledJobJoinsItsLineWhenItFallsDue(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(delayedBy(time.Second, numbered(3, "a")), numbered(1, "a"), numbered(2, "a"))
	first := f.wantClaim(1)[0]
	f.passTime(time.Second)
	f.maintain()
	f.enqueue(numbered(4, "a"))
	f.complete(first)
	f.wantOneByOne(2, 3, 4)
}

func TestStrictKeysRefuseAKeyedJobWithAPriority(t *testing.T) {
	f := strictFixture(t)
	urgent := atPriority(1, numbered(9, "a"))
	_, err := f.Enqueue(f.ctx, numbered(9, "a"), urgent)
	f.wantErr(err, impl.ErrInvalid)
	_, err = f.Enqueue(f.ctx, delayedBy(time.Hour, urgent))
	f.wantErr(err, impl.ErrInvalid)
	_, err = f.EnqueueTx(f.ctx, f.begin(pgx.ReadCommitted), urgent)
	f.wantErr(err, impl.ErrInvalid)
	_, err = f.pool.Exec(f.ctx, `SELECT braid.enqueue('q', 'k', ordering_key => 'a', priority => 3)`)
	f.wantCode(err, invalidParameter)

	f.enqueue(atPriority(2, numbered(2, "a")), atPriority(1, numbered(1, "")))
	f.wantClaim(1, 2)
}

func TestStrictKeysAReleasedJobGoesAheadOfTheBacklog(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 2, "a")...)
	first := f.wantClaim(1)[0]
	f.enqueue(numbered(3, "b"), numbered(4, ""))
	f.passTime(time.Minute - time.Microsecond)
	f.complete(first)
	f.wantClaim(2, 3, 4)
}

func TestStrictKeysTurnedOnAndOffWithABacklog(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(1, 6, "a")...)
	unbound := f.claim(1)[0]

	// It binds the jobs claimed from now on: the one that is running neither holds nor frees the key.
	f.exec(`UPDATE braid.queue_meta SET strict = true`)
	holder := f.wantClaim(2)[0]
	f.complete(unbound)
	f.wantClaim()

	f.enqueue(numberedRange(7, 9, "a")...)
	f.setStrict(false)
	wantEqual(f, "the front of the line", numbersOf(f.claim(2)), []int{3, 4})

	f.setStrict(true)
	wantEqual(f, "the new holder", numbersOf(f.claim(1)), []int{5})
	f.complete(holder) // which holds the key no longer
	wantEqual(f, "the next claim", numbersOf(f.claim(1)), nil)

	f.setStrict(false)
	f.wantClaim(6, 7, 8, 9)
	wantEqual(f, "keys held", queryOne[int](f, `SELECT count(*) FROM braid.key_holders`), 0)
}

func TestKeyOrderWhenStrictEndsWithALineInTwoPlaces(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numbered(1, "a"), numbered(2, "a"), numbered(3, "a"), numbered(4, "a"), numbered(5, "b"), numbered(6, "b"), numbered(7, "a"))
	f.wantClaim(1, 5)
	f.setStrict(false)
	wantEqual(f, "claimed", numbersOf(f.claim(1)), []int{2})

	// Job 4 is parked, and job 7 is still in the release lane.
	f.setStrict(true)
	jobs := f.claim(2)
	wantEqual(f, "claimed", numbersOf(jobs), []int{3, 6})
	f.complete(jobs[0]) // which puts job 4 in the release lane, behind job 7
	f.setStrict(false)
	f.wantClaim(4, 7)
}

func TestKeyOrderWhenStrictEndsWithMoreKeysThanOneStepFrees(t *testing.T) {
	const keys = 1100
	f := strictFixture(t)
	f.enqueue(acrossKeys(1, 2*keys, keys)...)
	f.wantClaim(counting(1, keys)...)
	f.enqueue(acrossKeys(2*keys+1, 3*keys, keys)...)
	f.setStrict(false)
	f.wantKeyOrder(f.claim(10_000), 2*keys)
}
