//go:build faults

package faults

import (
	"strings"
	"testing"

	"github.com/braid/braid/internal/pgserver"
)

func TestOldTransactionsStayOpen(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	open := func(sql string) func(string) {
		conn := session(t, s.url(s.server.Addr()))
		run := func(sql string) {
			_, err := conn.Exec(t.Context(), sql)
			must(t, err)
		}
		run(sql)
		return run
	}
	open("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM braid.jobs")
	// Neither an idle transaction nor a prepared one may delay anybody, though they have jobs for busy queues.
	idle := open("BEGIN; SELECT braid.enqueue('" + claimed + "', 'k', '0'), braid.enqueue('idle', 'k', '1')")
	open("BEGIN; SELECT braid.enqueue(queue, 'k', '1', ordering_key => 'account') FROM unnest('{" + strings.Join(queues, ",") +
		"}'::text[]) queue; PREPARE TRANSACTION 'held'")

	r := newRun(s).start()
	r.inject(killWorker, killClaimer, pauseProcess, killProducer)
	r.finish()

	idle("ROLLBACK")
	r.crash()
	client, _ := s.client()
	for _, queue := range queues {
		expect(t, client, queue)
	}
	open("COMMIT PREPARED 'held'")
	for _, queue := range queues {
		_, err := client.Enqueue(bounded(t), keyed(queue, 2))
		must(t, err)
		expect(t, client, queue, 1, 2)
	}
	expect(t, client, "idle")
}

// decoys shadows PostgreSQL's functions, operators and common types with ones
// that fail, so that any name Braid leaves to the search_path shows.
const decoys = `
CREATE SCHEMA decoy;
GRANT USAGE ON SCHEMA decoy TO PUBLIC;
SET check_function_bodies = off;
DO $$
DECLARE f record;
BEGIN
  FOR f IN SELECT proname, oidvectortypes(proargtypes) AS arguments, format_type(prorettype, NULL) AS result FROM pg_proc
           WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind IN ('f', 'a')
             AND NOT (proargtypes::oid[] || prorettype) && ARRAY(SELECT oid FROM pg_type WHERE typtype = 'p' AND typname !~ '^(any.+|void)$')
  LOOP
    BEGIN
      EXECUTE format('CREATE FUNCTION decoy.%I(%s) RETURNS %s LANGUAGE plpgsql AS $f$ BEGIN RAISE ''a decoy was called: %1$s''; END $f$',
                     f.proname, f.arguments, f.result);
    EXCEPTION WHEN invalid_function_definition OR feature_not_supported THEN NULL;
    END;
  END LOOP;
  FOR f IN SELECT oprname, oprleft::regtype AS l, oprright::regtype AS r, proname FROM pg_operator JOIN pg_proc p ON p.oid = oprcode
           WHERE oprleft <> 0 AND ARRAY[oprleft, oprright] <@ ARRAY(SELECT oid FROM pg_type WHERE typtype = 'b')
  LOOP
    BEGIN
      EXECUTE format('CREATE OPERATOR decoy.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = decoy.%I)', f.oprname, f.l, f.r, f.proname);
    EXCEPTION WHEN undefined_function THEN NULL;
    END;
  END LOOP;
  FOR f IN SELECT unnest('{text, json, jsonb, bytea, int2, int4, int8, bool, float8, timestamptz, regclass, oid}'::text[]) AS name LOOP
    EXECUTE format('CREATE TYPE decoy.%I AS ENUM ()', f.name);
  END LOOP;
END $$`

func TestHostileHost(t *testing.T) {
	t.Parallel()
	s := emptySite(t, pgserver.Settings{"max_connections": "70"})
	s.exec(decoys)
	first := s.sibling("first")
	first.installSchema1()
	first.exec(decoys)
	configure := func(settings ...string) {
		for _, setting := range settings {
			s.exec("ALTER ROLE " + appRole + " SET " + setting)
		}
	}
	configure("search_path = decoy, pg_catalog", "default_transaction_isolation = serializable", "lock_timeout = '5ms'",
		"timezone = 'Pacific/Chatham'", "DateStyle = 'German, DMY'", "IntervalStyle = sql_standard", "bytea_output = escape")
	s.install()
	first.install()
	configure("statement_timeout = '250ms'", "idle_in_transaction_session_timeout = '1s'", "idle_session_timeout = '2s'")

	r := newRun(s).start()
	r.inject(killWorker, noFreeConnections, killClaimer, crash)
	if _, found := r.history.mentions(tooManyConnections); !found {
		t.Error("no client was refused a connection, so the run did not test that")
	}
	if line, found := r.history.mentions("decoy"); found {
		t.Errorf("a name was left to the search_path: %s", line)
	}
	r.finish()
}
