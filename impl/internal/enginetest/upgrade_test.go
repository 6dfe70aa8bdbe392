package enginetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// revisions changes whenever a function is replaced, or its privileges are.
const revisions = `SELECT md5(string_agg(oid::text || xmin, ' ' ORDER BY oid)) FROM pg_proc WHERE pronamespace = 'braid'::regnamespace`

// outdateCode makes the installed code pass for another build's.
func (f *fixture) outdateCode() {
	f.t.Helper()
	f.exec(`CREATE OR REPLACE FUNCTION braid.code_checksum() RETURNS text RETURN 'another'`)
}

func TestAFailedMigrationLeavesNothingAndNamesItsFile(t *testing.T) {
	t.Parallel()
	f := emptyFixture(t)
	f.exec(`CREATE SCHEMA braid; CREATE TABLE braid.workers ()`)
	if err := f.Migrate(f.ctx); err == nil || !strings.Contains(err.Error(), "02_side_tables.sql") {
		t.Fatalf("got %v", err)
	}
	wantEqual(f, "relations", queryOne[int](f, `SELECT count(*) FROM pg_class WHERE relnamespace = 'braid'::regnamespace`), 1)
	f.exec(`DROP TABLE braid.workers`)
	f.must(f.Migrate(f.ctx))
}

func TestChangedCodeIsAppliedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.enqueue(numbered(1, ""))
	listed := queryOne[[]string](f, `SELECT braid.own_objects()`)
	f.outdateCode()
	f.exec(`CREATE OR REPLACE FUNCTION braid.shard_for_key(ordering_key bytea, width integer) RETURNS integer RETURN -1;
		CREATE FUNCTION braid.key_hash(integer) RETURNS integer RETURN 1;
		CREATE VIEW braid.former AS SELECT braid.key_hash(1);
		CREATE FUNCTION braid.former_trigger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE no_data_found; END';
		CREATE TRIGGER former AFTER INSERT ON braid.packs FOR EACH ROW EXECUTE FUNCTION braid.former_trigger();
		CREATE VIEW public.prying AS SELECT * FROM braid.former;
		CREATE VIEW braid.mine AS SELECT id, braid.key_hash(ordering_key_bytes) FROM braid.jobs`)
	f.exec(`CREATE OR REPLACE FUNCTION braid.own_objects() RETURNS text[]
		RETURN string_to_array('key_hash(int4) former former_trigger() ` + strings.Join(listed, " ") + `', ' ')`)

	err := f.Migrate(f.ctx)
	if f.wantCode(err, "2BP01"); !strings.Contains(err.Error(), "public.prying") {
		t.Fatalf("got %v", err)
	}
	f.exec(`DROP VIEW public.prying`)
	f.must(f.Migrate(f.ctx))
	wantEqual(f, "a replaced function's answer", queryOne[int](f, `SELECT braid.shard_for_key('k', 1)`), 0)
	wantEqual(f, "Braid's objects", queryOne[[]string](f, `SELECT braid.own_objects()`), listed)
	wantEqual(f, "what is left", queryAll[string](f, `SELECT identity FROM braid.schema_objects()
		WHERE identity IN ('key_hash(int4)', 'former', 'former_trigger()', 'mine')`), []string{"mine"})
	f.enqueue(numbered(2, ""))
	f.wantClaim(1, 2)
}

func TestMigrateWithNothingToDoWaitsForNoLockAndNeedsNoOwner(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	worker, before := f.asNewRole(`SELECT braid.grant_work('%s')`).impatient(), queryOne[string](f, revisions)
	holder := f.begin(pgx.ReadCommitted)
	f.execIn(holder, queryOne[string](f, `SELECT 'LOCK TABLE ' || string_agg(address, ', ') FROM braid.schema_objects() WHERE kind = 'TABLE'`))
	f.must(f.Migrate(worker.ctx))
	f.must(worker.Migrate(worker.ctx))
	f.must(holder.Rollback(f.ctx))
	wantEqual(f, "the functions", queryOne[string](f, revisions), before)

	f.outdateCode()
	if err := worker.Migrate(f.ctx); err == nil || !strings.Contains(err.Error(), "the role that owns it") {
		t.Errorf("with something to do, got %v", err)
	}
}

// logLines hands each line of a log to a test that is waiting for one.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestMigrateBehindAnOpenReaderLetsProducersPass(t *testing.T) {
	t.Parallel()
	f := newFixture(t).impatient()
	f.outdateCode()
	reader := f.begin(pgx.ReadCommitted)
	f.execIn(reader, `SELECT FROM braid.jobs`)
	culprit := fmt.Sprint("process ", reader.Conn().PgConn().PID())
	heldUp := func(ctx context.Context) func() error {
		log := make(logLines, 1)
		migrator := f.another(impl.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
		wait := f.spawn(func() error { return migrator.Migrate(ctx) })
		if line := receive(f, "a warning", log); !strings.Contains(line, culprit) {
			t.Errorf("Migrate logged %s", line)
		}
		return wait
	}

	ctx, cancel := context.WithCancel(f.ctx)
	wait := heldUp(ctx)
	cancel()
	if err := wait(); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), culprit) {
		t.Errorf("a cancelled Migrate gave %v", err)
	}

	wait = heldUp(f.ctx)
	f.enqueue(numbered(1, ""))
	f.complete(f.wantClaim(1)...)
	f.must(reader.Rollback(f.ctx))
	f.must(wait())
	wantEqual(f, "the code is outdated", queryOne[bool](f, `SELECT braid.code_checksum() = 'another'`), false)
}

func TestAProducerIsNeverTheVictimOfAMigration(t *testing.T) {
	t.Parallel()
	f := newFixture(t).impatient()
	// A waiter looks for a deadlock only once, so in the second round the migration could not be the one to find it.
	for round, timeouts := range []float64{0, 1.5} {
		f.outdateCode()
		producer := f.begin(pgx.ReadCommitted)
		f.execIn(producer, `SELECT FROM braid.dlq_entries`)
		wait := f.spawn(func() error { return f.Migrate(f.ctx) })
		f.awaitBlocked(1) // it holds the tables that the producer needs next
		f.execIn(producer, `SELECT pg_sleep_for(current_setting('deadlock_timeout')::interval * $1)`, timeouts)
		f.execIn(producer, `SELECT braid.enqueue('q', 'k', to_json($1::integer))`, round)
		f.must(producer.Commit(f.ctx))
		f.must(wait())
	}
	f.wantClaim(0, 1)
}

func TestPrintedSQLLeavesMigrateNothingToDo(t *testing.T) {
	t.Parallel()
	f := emptyFixture(t)
	sql, err := f.MigrationSQL(0)
	f.must(err)
	// As a migration tool runs it: in a transaction that goes on.
	const settings = `SELECT string_agg(name || setting, ' ' ORDER BY name) || current_user FROM pg_settings WHERE name !~ '^plpgsql'`
	var before, after string
	tx := f.begin(pgx.ReadCommitted)
	f.must(tx.QueryRow(f.ctx, settings).Scan(&before))
	f.execIn(tx, sql)
	f.must(tx.QueryRow(f.ctx, settings).Scan(&after))
	f.must(tx.Commit(f.ctx))
	wantEqual(f, "the transaction's settings", after, before)

	installed := queryOne[string](f, revisions)
	f.must(f.Migrate(f.ctx))
	f.exec(sql)
	wantEqual(f, "the functions", queryOne[string](f, revisions), installed)
	f.liveAWholeLife()
}

func TestAGrantedRoleWorksWithoutOwningTheSchema(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`REVOKE ALL ON ALL FUNCTIONS IN SCHEMA braid FROM PUBLIC`)
	worker := f.asNewRole(`SELECT braid.grant_work('%[1]s');`)
	worker.liveAWholeLife()
	worker.enqueue(numbered(4, "a"), delayedBy(time.Hour, numbered(5, "")))
	f.must(worker.Work(f.impatient().ctx, impl.WorkConfig{UntilEmpty: true},
		impl.HandleQueue("q", func(context.Context, *impl.RawJob) error { return nil })))
	wantEqual(f, "unfinished", queryAll[string](worker, `SELECT state FROM braid.jobs WHERE state <> 'completed'`), []string{"scheduled"})
	_, err := worker.Doctor(f.ctx)
	f.must(err)

	for _, sql := range []string{`DROP VIEW braid.jobs`, `CREATE TABLE braid.mine ()`, `SELECT braid.grant_work(current_user)`} {
		_, err := worker.pool.Exec(f.ctx, sql)
		f.wantCode(err, "42501")
	}
	for _, role := range []any{"public", "nobody by this name", nil} {
		_, err := f.pool.Exec(f.ctx, `SELECT braid.grant_work($1)`, role)
		f.wantCode(err, "42704")
	}
}

func TestMigrateClosesFunctionsThatRunAsTheOwner(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`CREATE FUNCTION braid.mine() RETURNS integer SECURITY DEFINER RETURN 1; GRANT ALL ON ALL FUNCTIONS IN SCHEMA braid TO PUBLIC`)
	f.must(f.Migrate(f.ctx))
	wantEqual(f, "open to all", queryAll[string](f, `SELECT proname FROM pg_proc
		WHERE pronamespace = 'braid'::regnamespace AND prosecdef AND has_function_privilege('public', oid, 'EXECUTE')`), []string{"mine"})
}

func TestMigrateDropsSchema1sSequencesHoweverMany(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(queryOne[string](f, `SELECT string_agg('CREATE SEQUENCE braid.lane_' || to_hex(n::bigint << 40), ';') FROM generate_series(1, 600) n`))
	f.exec(`CREATE SEQUENCE braid.lane_feed`)
	f.must(f.Migrate(f.ctx))
	wantEqual(f, "sequences", queryAll[string](f, `SELECT sequencename FROM pg_sequences WHERE sequencename LIKE 'lane\_%'`), []string{"lane_feed"})
}

func TestAGrantCarriesOverToANewFunction(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	producer := f.asNewRole(`SELECT braid.grant_enqueue('%s')`)
	f.exec(`DROP FUNCTION braid.enqueue_packs`)
	f.outdateCode()
	f.must(f.Migrate(f.ctx))
	producer.enqueue(numberedRange(1, 2, "")...)
	f.wantClaim(1, 2)
}
