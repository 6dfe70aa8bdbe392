package compat_test

import (
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

// Strict was turned off before the upgrade, so a line is in the release lane, with a later job of its key behind it.
func TestALineThatWasLetGoBeforeTheUpgradeStaysAhead(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), loadStored(t, storedV1)
	must(pool.Exec(ctx, `UPDATE braid.queue_meta SET strict = false, aging = '1 ms' WHERE queue = $1`, lineQueue))(t)
	must(pool.Exec(ctx, `SELECT braid.enqueue($1, 'line', '0', ordering_key => 'k')`, lineQueue))(t)
	must(pool.Exec(ctx, `SELECT FROM braid.claim($1, 1, '1 hour', 'old', 1)`, lineQueue))(t)
	client := must(impl.New(pool))(t)
	must(0, client.Migrate(ctx))(t)

	jobs := must(client.Claim(ctx, lineQueue, impl.ClaimOptions{Lease: time.Hour}))(t)
	if len(jobs) != 1 || string(jobs[0].Args) != "3" {
		t.Errorf("claimed %+v, want job 3 of the line", jobs)
	}
}
