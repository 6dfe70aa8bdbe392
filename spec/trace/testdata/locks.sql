-- Puts the reports of watch_locks.sql on the common clock, and adds the answers.

-- A wait of up to 100 ms is short. So is any bounded wait for the gate or a slot, whose bound grows under load.
CREATE OR REPLACE FUNCTION watch.report(name text, key text, shared boolean, tried boolean, row_key text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM record.note('request', jsonb_build_object(
    'lock', name, 'row', coalesce(row_key, left(md5(key), 8)), 'advisory', key IS NOT NULL, 'shared', shared,
    'waits', NOT tried AND current_setting('lock_timeout')::interval
                           NOT BETWEEN '1 ms' AND CASE WHEN name IN ('gate', 'slot') THEN interval '1 s' ELSE '100 ms' END));
END $$;

CREATE OR REPLACE FUNCTION watch.answer(granted boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  PERFORM record.note(CASE WHEN granted THEN 'granted' ELSE 'refused' END);
  RETURN granted;
END $$;

-- A row's lock counts as granted if the write is kept.
CREATE FUNCTION record.written() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO record.kept VALUES (record.note('written', jsonb_build_object(
    'lock', TG_ARGV[0], 'row', watch.row_key(to_jsonb(CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END)),
    'queue', (SELECT q.n::text FROM watch.queues q
              WHERE q.id = braid.lane_queue((to_jsonb(CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END)->>'lane')::bigint)))));
  RETURN NULL;
END $$;

CREATE TRIGGER record AFTER INSERT ON braid.outcomes FOR EACH ROW EXECUTE FUNCTION record.written('outcome');
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON braid.leases FOR EACH ROW EXECUTE FUNCTION record.written('lease');
CREATE TRIGGER record AFTER INSERT ON braid.fingerprints FOR EACH ROW EXECUTE FUNCTION record.written('fingerprint');
CREATE TRIGGER record AFTER UPDATE OR DELETE ON braid.deferred_jobs FOR EACH ROW EXECUTE FUNCTION record.written('deferred');
CREATE TRIGGER record AFTER UPDATE OR DELETE ON braid.dlq_entries FOR EACH ROW EXECUTE FUNCTION record.written('dead');

-- The application's own row.
CREATE TABLE record.account AS SELECT 1 AS id, 0 AS writes;
CREATE TRIGGER record AFTER UPDATE ON record.account FOR EACH ROW EXECUTE FUNCTION record.written('caller''s row');
CREATE PROCEDURE record.write_account() LANGUAGE plpgsql AS $$
BEGIN
  PERFORM watch.report('caller''s row', NULL, false, false, '1');
  UPDATE record.account SET writes = writes + 1;
END $$;
