package enginetest

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

func TestASettingBindsLaterJobsInAClaimThatWasAlreadyWaiting(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]struct {
		change func(*impl.QueueSettings)
		allows []int
	}{
		"strict":     {func(s *impl.QueueSettings) { s.Strict = true }, []int{1}},
		"pause":      {func(s *impl.QueueSettings) { s.Paused = true }, nil},
		"rate limit": {func(s *impl.QueueSettings) { s.RateLimit, s.RateBurst = 1, 2 }, []int{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			f := stillFixture(t)
			for queue, lock := range map[string]string{
				"at the gate":         `SELECT braid.close_gate(100)`,
				"at the queue's lock": `SELECT braid.lock_queue(braid.queue_id('at the queue''s lock'))`,
			} {
				holder := f.begin(pgx.ReadCommitted)
				f.execIn(holder, lock)
				var jobs []*impl.RawJob
				claimed := f.spawn(func() (err error) {
					jobs, err = f.Claim(f.ctx, queue, impl.ClaimOptions{Max: 10})
					return err
				})
				f.awaitBlocked(1)
				f.must(f.UpdateQueue(f.impatient().ctx, queue, setting.change))
				for _, job := range numberedRange(1, 3, "a") {
					f.enqueue(inQueue(queue, job))
				}
				f.must(holder.Rollback(f.ctx))
				f.must(claimed())
				wantEqual(f, "claimed after a wait "+queue, numbersOf(jobs), setting.allows)
			}
		})
	}
}

// The claim has taken one run and goes on to the next, whose jobs upkeep has placed meanwhile.
func TestStrictKeysBindLaterJobsInAClaimThatIsUnderWay(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(atPriority(1, numbered(0, "")), numbered(0, ""))
	f.placeAll("q")
	placer := f.begin(pgx.ReadCommitted) // which keeps the claim from taking the place lock
	f.execIn(placer, `SELECT braid.lock_places(braid.queue_id('q'))`)
	resume := f.breakpoint("AFTER INSERT ON braid.receipts FOR EACH ROW")
	slow := f.spawnClaim(10)
	f.awaitBlocked(1)
	f.must(placer.Rollback(f.ctx))
	f.setStrict(true)
	f.enqueue(numberedRange(1, 3, "a")...)
	f.placeAll("q")
	wantEqual(f, "places given", f.placesGiven(), 5)
	resume()
	wantEqual(f, "claimed", numbersOf(append(slow(), f.claim(10)...)), []int{0, 0, 1})
}
