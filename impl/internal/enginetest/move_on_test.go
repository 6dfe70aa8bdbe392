package enginetest

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

const turnMoveOnOn = `UPDATE braid.queue_meta SET move_on = true`

func TestNoLossOfAKeyWhoseHolderDiesAsMoveOnIsSet(t *testing.T) {
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead} {
		t.Run(string(level), func(t *testing.T) {
			f := strictFixture(t)
			f.enqueue(numberedRange(1, 3, "a")...)
			holder := f.wantClaim(1)[0]
			operator := f.begin(level)
			f.execIn(operator, turnMoveOnOn)
			f.impatient().kill(holder)
			f.wantClaim()
			f.must(operator.Commit(f.ctx))
			f.wantOneByOne(2, 3)
		})
	}
}

// The death has read the setting, and commits after it.
func TestNoLossOfAKeyWhenMoveOnOvertakesADeath(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 2, "a")...)
	holder := f.wantClaim(1)[0]
	f.exec(`CREATE FUNCTION public.stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON braid.dlq_entries INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.stall()`)
	obstacle := f.begin(pgx.ReadCommitted)
	f.execIn(obstacle, `SELECT pg_advisory_xact_lock(1)`)
	died := f.spawn(func() error { return f.Fail(f.ctx, holder.Lease, impl.Permanent(errors.New("no"))) })
	f.awaitBlocked(1)
	f.exec(turnMoveOnOn)

	claimed := f.spawnClaim(10)
	f.awaitBlocked(2)
	f.must(obstacle.Rollback(f.ctx))
	f.must(died())
	wantEqual(f, "claimed", numbersOf(claimed()), []int{2})
}

func TestStrictKeysWhenMoveOnIsSetAndUnsetBeforeADeath(t *testing.T) {
	f := strictFixture(t)
	f.enqueue(numberedRange(1, 2, "a")...)
	holder := f.wantClaim(1)[0]
	f.exec(turnMoveOnOn)
	f.exec(`UPDATE braid.queue_meta SET move_on = false`)
	f.kill(holder)
	f.wantClaim()
}
