-- Readies schema 1 for its upgrade, and changes nothing else about it. It must commit first.
-- A call that waited for the upgrade's locks halfway through a function would go on with schema 1's
-- steps. So each way in now begins by reading the migrations table, which the upgrade locks first.
-- If the schema has moved on meanwhile, enqueue starts again and the others fail.
DO $door$
DECLARE
  c_door constant text := E'\nBEGIN\n  PERFORM braid.schema_version();\n  IF braid.schema_version() > 1 THEN %s; END IF;\n';
  c_fail constant text := $$RAISE 'braid: the schema has been upgraded; replace this process with a newer one'$$;
  c_again constant text := 'RETURN braid.enqueue(queue, kind, args, ordering_key, priority, run_at, max_attempts,
    timeout, metadata, unique_fingerprint, unique_until_ended, unique_period)';
  f record;
BEGIN
  PERFORM pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('braid migrate'), pg_catalog.hashtext((pg_catalog.parse_ident('braid.migrations'))[1]));
  IF ({{template "installed.sql"}}) <> 1 THEN
    RETURN;
  END IF;
  FOR f IN
    SELECT p.proname, p.prosrc, pg_catalog.pg_get_functiondef(p.oid) AS definition FROM pg_catalog.pg_proc p
    WHERE p.prosrc NOT LIKE '%schema_version()%' AND p.oid IN (
      'braid.enqueue(text, text, json, bytea, integer, timestamptz, integer, interval, jsonb, bytea, boolean, interval)'::regprocedure,
      'braid.enqueue_job(text, text, bytea, bytea, integer, integer, integer, integer, interval, jsonb, timestamptz, interval, bytea, text, interval)'::regprocedure,
      'braid.enqueue_packs(json, bytea, json, boolean)'::regprocedure,
      'braid.complete_tx(integer, bigint, bigint, bigint, bigint, bigint, bytea, boolean)'::regprocedure,
      'braid.begin_step()'::regprocedure)
  LOOP
    EXECUTE CASE f.proname
      WHEN 'begin_step' THEN pg_catalog.format(
        'CREATE OR REPLACE FUNCTION braid.begin_step() RETURNS text LANGUAGE plpgsql AS %L',
        pg_catalog.format(c_door, c_fail) || substring(f.definition FROM 'RETURN .*') || '; END')
      ELSE pg_catalog.replace(f.definition, E'\nBEGIN\n', pg_catalog.format(c_door, CASE f.proname WHEN 'enqueue' THEN c_again ELSE c_fail END))
    END;
  END LOOP;
END $door$;
