package enginetest

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// inEachCompletion runs a test for each way to complete a job, after each thing that may befall it while it runs.
func inEachCompletion(t *testing.T, test func(f *fixture, finish func(*impl.RawJob))) {
	t.Parallel()
	inTx := func(level pgx.TxIsoLevel) func(*fixture, *impl.RawJob) {
		return func(f *fixture, job *impl.RawJob) {
			f.must(pgx.BeginTxFunc(f.ctx, f.pool, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error { return f.CompleteTx(f.ctx, tx, job.Lease) }))
		}
	}
	// Each returns the attempt that is then under way.
	detours := []func(*fixture, *impl.RawJob) *impl.RawJob{
		func(_ *fixture, job *impl.RawJob) *impl.RawJob { return job },
		func(f *fixture, job *impl.RawJob) *impl.RawJob {
			f.turnRing(job)
			return job
		},
		func(f *fixture, job *impl.RawJob) *impl.RawJob {
			f.must(f.Fail(f.ctx, job.Lease, impl.RetryAfter(errors.New("again"), 0)))
			f.maintain()
			return f.wantClaim(1)[0]
		},
		func(f *fixture, _ *impl.RawJob) *impl.RawJob {
			f.expireLeases()
			return f.wantClaim(1)[0]
		},
	}
	for name, complete := range map[string]func(*fixture, *impl.RawJob){
		"Complete":                func(f *fixture, job *impl.RawJob) { f.complete(job) },
		"CompleteTx":              inTx(pgx.ReadCommitted),
		"CompleteTx serializable": inTx(pgx.Serializable),
	} {
		t.Run(name, func(t *testing.T) {
			f := stillFixture(t)
			for _, detour := range detours {
				test(f, func(job *impl.RawJob) { complete(f, detour(f, job)) })
			}
		})
	}
}

func TestStrictKeysACompletionFreesTheKey(t *testing.T) {
	inEachCompletion(t, func(f *fixture, finish func(*impl.RawJob)) {
		f.setStrict(true)
		f.enqueue(numbered(0, ""), numbered(1, "a"), numbered(2, "a"))
		jobs := f.wantClaim(0, 1)
		f.complete(jobs[0])
		f.wantClaim()
		finish(jobs[1])
		f.complete(f.wantClaim(2)...)
		wantEqual(f, "keys held", queryOne[int](f, `SELECT count(*) FROM braid.key_holders`), 0)
	})
}

func TestACompletionFreesTheFingerprintOfAJobAmongOrdinaryOnes(t *testing.T) {
	inEachCompletion(t, func(f *fixture, finish func(*impl.RawJob)) {
		unique := uniqueJob(1, impl.Unique{UntilEnded: true})
		results := f.enqueue(numbered(0, ""), unique, numbered(2, ""))
		wantEqual(f, "a duplicate of the job that ended before", results[1].Duplicate, false)
		jobs := f.wantClaim(0, 1, 2)
		f.complete(jobs[0], jobs[2])
		f.wantDuplicateOf(jobs[1].ID, unique)
		finish(jobs[1])
		f.must(f.Cancel(f.ctx, f.wantAdded(unique)))
	})
}
