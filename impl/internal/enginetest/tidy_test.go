package enginetest

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestOnlyWorkersThatHaveLongBeenSilentAreForgotten(t *testing.T) {
	f := stillFixture(t).impatient()
	f.inspectWorker("gone", "q", "k")
	f.inspectWorker("coming back", "q", "k")
	f.passTime(2 * time.Hour)
	f.inspectWorker("live", "q", "k")
	f.execIn(f.begin(pgx.ReadCommitted), `SELECT braid.announce_worker('coming back', '{q}', '{k}', '{}')`)
	f.maintain()
	wantEqual(f, "workers", queryAll[string](f, `SELECT name FROM braid.workers ORDER BY 1`), []string{"coming back", "live"})
}

func TestAKindThatNoLongerRunsIsForgotten(t *testing.T) {
	f := stillFixture(t)
	for _, kind := range []string{"retired", "monthly", "daily"} {
		f.passTime(30 * 24 * time.Hour)
		f.enqueue(ofKind(kind, numbered(0, "")))
		f.complete(f.claim(1)...)
		f.forgetTheRing()
	}
	wantEqual(f, "kinds", queryAll[string](f, `SELECT kind FROM braid.past_attempts ORDER BY 1`), []string{"daily", "monthly"})
}

func TestOnePassTidiesAnyNumberOfFreeKeys(t *testing.T) {
	f := stillFixture(t)
	f.exec(`INSERT INTO braid.filed_keys (queue_id, key, turn, freed_by) SELECT braid.queue_id('q'), int4send(n), 1, '3' FROM generate_series(1, 2500) n`)
	f.maintain()
	wantEqual(f, "rows left", f.filedKeys(), 0)
}
