package enginetest

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestNoEarlyRescueWhenAHeartbeatIsOvertaken(t *testing.T) {
	f := stillFixture(t)
	f.enqueue(numberedRange(1, 2, "")...)
	jobs := f.wantClaim(1, 2)
	f.must(f.Extend(f.ctx, jobs[0].Lease))
	obstacle := f.begin(pgx.ReadCommitted)
	f.execIn(obstacle, `SELECT FROM braid.leases FOR UPDATE`)
	earlier := f.spawn(func() error { return f.Extend(f.ctx, jobs[0].Lease, jobs[1].Lease) })
	f.awaitBlocked(1)

	f.passTime(leaseLength / 2)
	f.must(f.Extend(f.ctx, jobs[1].Lease))
	f.must(obstacle.Rollback(f.ctx))
	f.must(earlier())

	f.passTime(leaseLength / 2)
	wantEqual(f, "rescued", f.maintain().Rescued, []int64{jobs[0].ID})
	wantEqual(f, "rescued later", f.expireLeases(), []int64{jobs[1].ID})
}
