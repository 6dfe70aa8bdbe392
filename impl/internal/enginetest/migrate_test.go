package enginetest

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

func TestMigrateTwiceKeepsTheJobs(t *testing.T) {
	t.Parallel()
	f := emptyFixture(t)
	_, err := f.Enqueue(f.ctx, numbered(1, ""))
	f.wantErr(err, impl.ErrSchemaVersion)

	f.must(f.Migrate(f.ctx))
	f.enqueue(numbered(1, ""))
	f.must(f.Migrate(f.ctx))
	f.wantClaim(1)
}

func TestTenProcessesMigrateAtOnce(t *testing.T) {
	t.Parallel()
	f := emptyFixture(t)
	// An uncommitted schema of the same name holds the first process back until all have started.
	holder := f.begin(pgx.ReadCommitted)
	f.execIn(holder, `CREATE SCHEMA braid`)
	var waits []func() error
	for range 10 {
		process := f.reconnect(func(c *pgxpool.Config) {
			c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "serializable"
		})
		waits = append(waits, f.spawn(func() error { return process.Migrate(f.ctx) }))
	}
	f.awaitBlocked(10)
	f.must(holder.Rollback(f.ctx))
	for _, wait := range waits {
		f.must(wait())
	}
	wantEqual(f, "versions", queryAll[int](f, `SELECT version FROM braid.migrations`), []int{1, 2})
	f.enqueue(numbered(1, ""))
	f.wantClaim(1)
}

func TestANewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`CREATE OR REPLACE FUNCTION braid.schema_version() RETURNS integer RETURN 99;
		CREATE OR REPLACE FUNCTION braid.oldest_client() RETURNS integer RETURN 98`)

	f.wantErr(f.Migrate(f.ctx), impl.ErrSchemaVersion)
	sql, err := f.MigrationSQL(0)
	f.must(err)
	_, err = f.pool.Exec(f.ctx, sql)
	f.wantCode(err, "BR002")
	_, err = f.Enqueue(f.ctx, numbered(1, ""))
	f.wantErr(err, impl.ErrSchemaVersion)
	_, err = f.EnqueueTx(f.ctx, f.begin(pgx.ReadCommitted), numbered(1, ""))
	f.wantErr(err, impl.ErrSchemaVersion)
	_, err = f.Claim(f.ctx, "q", impl.ClaimOptions{})
	f.wantErr(err, impl.ErrSchemaVersion)
	wantEqual(f, "jobs", queryOne[int](f, `SELECT count(*) FROM braid.jobs`), 0)
}

// liveAWholeLife takes jobs of "q" through most of the SQL: a strict key, a transaction, a retry and a prune.
func (f *fixture) liveAWholeLife() {
	f.t.Helper()
	f.must(f.SetKeepFinished(f.ctx, 0))
	f.setQueue(func(s *impl.QueueSettings) { s.Width, s.Strict = 4, true })
	f.enqueue(numbered(1, "a"), numbered(2, "a"))
	first, tx := f.wantClaim(1)[0], f.begin(pgx.Serializable)
	f.enqueueTx(tx, numbered(3, "a"))
	f.must(f.CompleteTx(f.ctx, tx, first.Lease))
	f.must(tx.Commit(f.ctx))

	second := f.wantClaim(2)[0]
	f.must(f.Extend(f.ctx, second.Lease))
	f.must(f.Fail(f.ctx, second.Lease, impl.Snooze(0)))
	wantEqual(f, "pruned", f.maintain().Pruned > 0, true)
	wantEqual(f, "the rest", numbersOf(f.consume("q", 10)), []int{2, 3})
	f.wantState(second.ID, impl.StateCompleted)
}

func TestSchemasOfAnyNameKeepApart(t *testing.T) {
	t.Parallel()
	f := emptyFixture(t, impl.WithSchema("jobs"))
	f.must(f.Migrate(f.ctx))
	holder := f.begin(pgx.ReadCommitted)
	f.enqueueTx(holder, numbered(7, "a"))
	f.beginCommit(holder)

	for _, name := range []string{"Mixed Case.braid.é-1", strings.Repeat("s", 63)} {
		other := f.another(impl.WithSchema(name)).impatient()
		f.must(other.Migrate(f.ctx))
		other.liveAWholeLife()
	}
	f.must(holder.Commit(f.ctx))
	f.wantClaim(7)
	wantEqual(f, "a schema named braid exists", queryOne[bool](f, `SELECT to_regnamespace('braid') IS NOT NULL`), false)

	for _, name := range []string{"", strings.Repeat("s", 64), "pg_jobs", `a"b`, "a'b", "a$$b", "a%b"} {
		_, err := impl.New(f.pool, impl.WithSchema(name))
		f.wantErr(err, impl.ErrInvalid)
	}
}

func TestAnOrdinaryRoleMigratesAndWorks(t *testing.T) {
	t.Parallel()
	f := emptyFixture(t)
	ordinary := f.asNewRole(`CREATE SCHEMA braid AUTHORIZATION %s`)
	wantEqual(f, "is_superuser", queryOne[string](ordinary, `SHOW is_superuser`), "off")
	f.must(ordinary.Migrate(f.ctx))
	ordinary.liveAWholeLife()
	wantEqual(f, "extensions", queryAll[string](f, `SELECT extname FROM pg_extension`), []string{"plpgsql"})
}
