package compat_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/testdb"
)

// patience is how long a test waits for what should take a moment.
const patience = 2 * time.Minute

func TestFreshAndUpgradedSchemasAreEqual(t *testing.T) {
	t.Parallel()
	fresh, upgraded := migrated(t), loadStored(t, storedV1)
	sender, answerer, reader := newRole(t, fresh, upgraded), newRole(t, fresh, upgraded), newRole(t, fresh, upgraded)
	for _, pool := range []*pgxpool.Pool{fresh, upgraded} {
		execute(t, pool, `SELECT braid.grant_enqueue('%s'), braid.grant_callbacks('%s');
			GRANT USAGE ON SCHEMA braid TO %[3]s; GRANT SELECT ON braid.jobs, braid.queue_meta TO %[3]s`, sender, answerer, reader)
	}
	must(0, must(impl.New(upgraded))(t).Migrate(t.Context()))(t)
	want := catalog(t, fresh)
	if missing, extra := differ(want, catalog(t, upgraded)); len(missing)+len(extra) > 0 {
		t.Fatalf("only in a fresh schema:\n%s\nonly in an upgraded one:\n%s", strings.Join(missing, "\n"), strings.Join(extra, "\n"))
	}

	for _, damage := range []string{
		`ALTER TABLE braid.queue_meta ALTER aging SET DEFAULT '1 hour'`,
		`ALTER TABLE braid.queue_meta DROP CONSTRAINT aging_is_positive`,
		`ALTER TABLE braid.queue_meta DISABLE TRIGGER USER`,
		`CREATE INDEX ON braid.queue_meta (paused)`,
		`ALTER FUNCTION braid.key_hash VOLATILE`,
		`ALTER SEQUENCE braid.pack_ids CACHE 7`,
		`ALTER TYPE braid.outcome ADD VALUE 'planted'`,
		`REVOKE ALL ON FUNCTION braid.enqueue_job FROM ` + sender,
		`REVOKE ALL ON braid.jobs FROM ` + reader,
	} {
		execute(t, upgraded, "%s", damage)
		got := catalog(t, upgraded)
		if slices.Equal(got, want) {
			t.Errorf("the comparison missed %s", damage)
		}
		want = got
	}
}

// catalog describes the schema, an object to a line.
func catalog(t *testing.T, pool *pgxpool.Pool) []string {
	t.Helper()
	return column[string](t, pool, `
		WITH relations AS (
			SELECT * FROM pg_class WHERE relnamespace = 'braid'::regnamespace
		), functions AS (
			SELECT * FROM pg_proc WHERE pronamespace = 'braid'::regnamespace
		), privileges(name, acl) AS (
			SELECT relname::text, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner)) FROM relations
			UNION ALL SELECT oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)) FROM functions
			UNION ALL SELECT 'the schema', nspacl FROM pg_namespace WHERE nspname = 'braid')
		SELECT concat_ws(' ', relname, relkind, relpersistence, reloptions, pg_get_expr(relpartbound, oid),
		                 pg_get_viewdef(oid), pg_get_indexdef(oid)) FROM relations
		UNION SELECT concat_ws(' ', relname, row_number() OVER (PARTITION BY relname ORDER BY attnum), attname,
		                       format_type(atttypid, atttypmod), attnotnull, attstorage, pg_get_expr(adbin, adrelid))
			FROM relations r JOIN pg_attribute ON attrelid = r.oid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
			WHERE attnum > 0 AND NOT attisdropped
		UNION SELECT concat_ws(' ', relname, conname, pg_get_constraintdef(c.oid, true)) FROM relations r JOIN pg_constraint c ON conrelid = r.oid
			WHERE contype <> 'n'
		UNION SELECT concat_ws(' ', pg_get_triggerdef(g.oid), tgenabled) FROM relations r JOIN pg_trigger g ON tgrelid = r.oid
		UNION SELECT concat_ws(' ', relname, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)
			FROM relations r JOIN pg_sequence ON seqrelid = r.oid
		UNION SELECT concat_ws(' ', typname, typtype, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = y.oid ORDER BY enumsortorder))
			FROM pg_type y WHERE typnamespace = 'braid'::regnamespace
		UNION SELECT pg_get_functiondef(oid) FROM functions
		UNION SELECT name || ' ' || unnest(acl)::text FROM privileges
		ORDER BY 1`)
}

func TestWhatUsersBuiltSurvivesAnUpgrade(t *testing.T) {
	t.Parallel()
	pool := loadStored(t, storedV1)
	execute(t, pool, `
		CREATE VIEW public.dead AS SELECT id, braid.key_hash(ordering_key_bytes) FROM braid.jobs WHERE state = 'dead';
		CREATE FUNCTION public.welcome() RETURNS bigint RETURN braid.enqueue('mail', 'welcome');
		CREATE FUNCTION braid.cancel(text) RETURNS text RETURN 'mine';
		CREATE VIEW braid.mine AS SELECT * FROM braid.queue_claim_heads;
		CREATE TABLE braid.secrets ();
		CREATE VIEW public.prying AS SELECT * FROM braid.lane_jobs`)
	client := must(impl.New(pool))(t)
	if err := client.Migrate(t.Context()); err == nil || !strings.Contains(err.Error(), "public.prying depends on view braid.lane_jobs") {
		t.Fatalf("with a view on a private name, Migrate said: %v", err)
	}
	execute(t, pool, `SELECT public.welcome(); DROP VIEW public.prying`)

	must(0, client.Migrate(t.Context()))(t)
	worker := newRole(t, pool)
	execute(t, pool, `SELECT braid.grant_work('%s'), public.welcome()`, worker)
	got := column[string](t, pool, `SELECT concat_ws(' ', (SELECT count(*) FROM public.dead), braid.cancel('x'::text),
		EXISTS (SELECT FROM braid.mine), (SELECT count(*) FROM braid.jobs WHERE queue = 'mail'),
		has_table_privilege($1, 'braid.secrets', 'SELECT'))`, worker)
	if want := "1 mine t 2 f"; got[0] != want {
		t.Errorf("got %q, want %q", got[0], want)
	}
}

func TestWhatWasRevokedStaysRevoked(t *testing.T) {
	t.Parallel()
	pool := loadStored(t, storedV1)
	onlySQL, former := newRole(t, pool), newRole(t, pool)
	execute(t, pool, `SELECT braid.grant_enqueue('%s'), braid.grant_enqueue('%s');
		REVOKE ALL ON FUNCTION braid.enqueue_packs FROM %[1]s;
		REVOKE ALL ON ALL FUNCTIONS IN SCHEMA braid FROM %[2]s, PUBLIC`, onlySQL, former)
	must(0, must(impl.New(pool))(t).Migrate(t.Context()))(t)
	for role, want := range map[string][]string{onlySQL: {"enqueue", "enqueue_job", "enqueue_v1", "schema_version"}, former: nil} {
		got := column[string](t, pool, `SELECT DISTINCT proname FROM pg_proc
			WHERE pronamespace = 'braid'::regnamespace AND has_function_privilege($1, oid, 'EXECUTE') ORDER BY 1`, role)
		if !slices.Equal(got, want) {
			t.Errorf("the role may call %v, want %v", got, want)
		}
	}
}

func TestASuperusersUpgradeBelongsToTheOwner(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	owner := newRole(t, pool)
	execute(t, pool, `DROP SCHEMA braid CASCADE; CREATE SCHEMA braid AUTHORIZATION %s`, owner)
	config := pool.Config()
	config.ConnConfig.RuntimeParams["role"] = owner
	asOwner := must(pgxpool.NewWithConfig(t.Context(), config))(t)
	defer asOwner.Close()
	must(0, must(impl.New(asOwner))(t).Migrate(t.Context()))(t)

	execute(t, pool, `DROP FUNCTION braid.was_duplicate; CREATE OR REPLACE FUNCTION braid.code_checksum() RETURNS text RETURN 'other'`)
	must(0, must(impl.New(pool))(t).Migrate(t.Context()))(t)
	got := column[string](t, pool, `SELECT pg_get_userbyid(proowner) FROM pg_proc WHERE oid = 'braid.was_duplicate'::regproc`)
	if got[0] != owner {
		t.Errorf("the new function belongs to %s", got[0])
	}
}

func TestCallsThatWaitForTheUpgradeStartAgainOrFail(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), loadStored(t, storedV1)
	statements := strings.Split(must(must(impl.New(nil))(t).MigrationSQL(1))(t), "-- +goose StatementEnd")
	must(pool.Exec(ctx, statements[0]))(t)
	upgrade := must(pool.Begin(ctx))(t)
	defer func() { _ = upgrade.Rollback(ctx) }()
	must(upgrade.Exec(ctx, statements[1]))(t)

	calls := map[string]bool{ // whether each succeeds
		`braid.enqueue('late', 'k')`:                            true,
		`braid.enqueue('late', 'k', '{}', 'key'::bytea)`:        true,
		`braid.begin_step()`:                                    false,
		`braid.enqueue_packs('[]', '', '{}', true)`:             false,
		`braid.complete_tx(0, 0, 0, 0, 0, 0, NULL, false)`:      false,
		`braid.enqueue('late', 'k') FROM generate_series(1, 3)`: true,
	}
	// A backend's first enqueue_packs waits while it is compiled, and then fails on the type of a variable.
	refusal := regexp.MustCompile(`replace this process|type "braid.publications\[\]" does not exist`)
	faults := make(chan error, len(calls))
	for call, succeeds := range calls {
		go func() {
			_, err := pool.Exec(ctx, "SELECT "+call)
			if succeeds && err == nil || !succeeds && err != nil && refusal.MatchString(err.Error()) {
				faults <- nil
			} else {
				faults <- fmt.Errorf("%s gave %v", call, err) //nolint:errorlint // it may be nil
			}
		}()
	}
	await(t, "the calls to wait", func() bool {
		return column[int](t, pool, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)[0] == len(calls)
	})
	must(0, upgrade.Commit(ctx))(t)
	for range calls {
		if err := <-faults; err != nil {
			t.Error(err)
		}
	}
	if jobs := drain(t, must(impl.New(pool))(t), "late"); len(jobs) != 5 {
		t.Errorf("%d of 5 jobs were stored", len(jobs))
	}
}

// Such a transaction holds no lock, and may still have schema 1's enqueue in its cache.
func TestTheUpgradeWaitsForTransactionsThatWereOpen(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), loadStored(t, storedV1)
	conn := must(pool.Acquire(ctx))(t)
	defer conn.Release()
	must(conn.Exec(ctx, `SELECT braid.enqueue('early', 'k')`))(t)
	must(conn.Exec(ctx, `BEGIN`))(t)

	var log transcript
	client := must(impl.New(pool, impl.WithLogger(log.logger())))(t)
	done := make(chan error, 1)
	go func() { done <- client.Migrate(ctx) }()
	await(t, "Migrate to name the transaction", func() bool { return log.has(fmt.Sprint("process ", conn.Conn().PgConn().PID())) })
	must(conn.Exec(ctx, `SELECT braid.enqueue('early', 'k'); COMMIT`))(t)
	must(0, <-done)(t)
	if jobs := drain(t, client, "early"); len(jobs) != 2 {
		t.Errorf("%d of 2 jobs were stored", len(jobs))
	}
}

func TestPrintedUpgradeEqualsMigrate(t *testing.T) {
	t.Parallel()
	_, migrated := restore(t, storedV1)
	pool, sql := loadStored(t, storedV1), must(must(impl.New(nil))(t).MigrationSQL(1))(t)
	client := must(impl.New(pool))(t)
	if _, err := client.Queue(t.Context(), storedQueue); !errors.Is(err, impl.ErrSchemaVersion) || !strings.Contains(err.Error(), "braid migrate") {
		t.Errorf("on schema 1, a call gave %v", err)
	}
	must(pool.Exec(t.Context(), sql))(t)
	if !slices.Equal(catalog(t, pool), catalog(t, migrated)) {
		t.Error("the schemas differ")
	}
	must(findAll(t, client, pool))(t)

	if _, err := testdb.Pool(t).Exec(t.Context(), sql); err == nil || !strings.Contains(err.Error(), "--from 0") {
		t.Errorf("on an empty database, the upgrade gave %v", err)
	}
}

// newRole makes a role that may be given privileges in these databases.
func newRole(t *testing.T, pools ...*pgxpool.Pool) string {
	t.Helper()
	role := "braid_test_" + strings.ToLower(rand.Text())
	execute(t, pools[0], `CREATE ROLE %s`, role)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		for _, pool := range pools {
			must(pool.Exec(ctx, `DROP OWNED BY `+role+` CASCADE`))(t)
		}
		must(pools[0].Exec(ctx, `DROP ROLE `+role))(t)
	})
	return role
}

// execute runs statements, which are a format for some roles' names.
func execute(t *testing.T, pool *pgxpool.Pool, statements string, roles ...any) {
	t.Helper()
	must(pool.Exec(t.Context(), fmt.Sprintf(statements, roles...)))(t)
}

func column[T any](t *testing.T, pool *pgxpool.Pool, sql string, args ...any) []T {
	t.Helper()
	return must(pgx.CollectRows(must(pool.Query(t.Context(), sql, args...))(t), pgx.RowTo[T]))(t)
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// drain works a queue off, and returns its jobs in the order that they ran.
func drain(t *testing.T, client *impl.Client, queue string) (jobs []*impl.RawJob) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		must(client.Rescue(ctx))(t)
		claimed := must(client.Claim(ctx, queue, impl.ClaimOptions{Max: 100}))(t)
		var leases []impl.Lease
		for _, job := range claimed {
			jobs, leases = append(jobs, job), append(leases, job.Lease)
		}
		if len(leases) > 0 {
			must(0, client.Complete(ctx, leases...))(t)
		} else if n := must(client.Counts(ctx, queue))(t); n[impl.StateReady]+n[impl.StateRunning]+n[impl.StateBlocked] == 0 {
			return jobs
		}
	}
}
