-- Releases that were left by transactions which must not take their queue's lock. Those commit in any
-- order, so the book's mark is like a bookmark of arrivals: it spares a look the rows that were applied.

-- A mark from another server says nothing of this one's transactions.
CREATE OR REPLACE FUNCTION braid.pending_releases(p_queue_id bigint) RETURNS TABLE (at tid, job_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT r.at, r.job_id FROM braid.key_book(p_queue_id) b, LATERAL (
    SELECT r.ctid AS at, r.job_id FROM braid.key_releases r
    WHERE r.queue_id = p_queue_id AND r.xid >= CASE b.server_start WHEN pg_postmaster_start_time() THEN b.next_xid ELSE '0' END
    UNION ALL
    SELECT r.at, r.job_id FROM unnest(b.open_xids) late(xid),
           LATERAL (SELECT r.ctid AS at, r.job_id FROM braid.key_releases r WHERE r.queue_id = p_queue_id AND r.xid = late.xid OFFSET 0) r
    OFFSET 0) r;
END;

CREATE OR REPLACE FUNCTION braid.moves_on(p_queue text) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM braid.queue_meta m WHERE m.queue = p_queue AND m.move_on);

-- Takes a queue's pending releases, and moves its book's mark past them.
-- One for job 0 stands for all that are dead now, if the queue still moves on.
-- Why: the mark is of the snapshot that found them. It stops at this transaction's id,
--      since a higher one may be given out again after a crash.
CREATE OR REPLACE FUNCTION braid.take_releases(INOUT book braid.key_books, OUT keys bytea[], OUT jobs bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue text;
BEGIN
  WITH taken AS (
    DELETE FROM braid.key_releases r WHERE r.ctid = ANY (ARRAY(SELECT p.at FROM braid.pending_releases(book.queue_id) p))
    RETURNING r.key, r.job_id)
  SELECT array_agg(t.key), array_agg(t.job_id), pg_postmaster_start_time(),
         least(pg_snapshot_xmax(pg_current_snapshot()), pg_current_xact_id()), ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot()))
  INTO keys, jobs, book.server_start, book.next_xid, book.open_xids FROM taken t;
  IF 0 = ANY (jobs) THEN
    v_queue := (SELECT l.queue FROM braid.lanes l WHERE l.lane BETWEEN book.queue_id AND book.queue_id + 511 LIMIT 1);
    SELECT keys || array_agg((d.job).key), jobs || array_agg(d.id) INTO keys, jobs FROM braid.dlq_entries d
    WHERE d.queue = v_queue AND (d.job).key IS NOT NULL AND braid.moves_on(v_queue);
  END IF;
END $$;

-- The queues that have pending releases, found by a step from each book to the next.
CREATE OR REPLACE FUNCTION braid.queues_to_release() RETURNS SETOF bigint LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE seen (queue_id) AS (
    (SELECT b.queue_id FROM braid.key_books b ORDER BY b.queue_id DESC, b.turn DESC LIMIT 1)
    UNION ALL
    SELECT b.queue_id FROM seen, LATERAL (SELECT b.queue_id FROM braid.key_books b WHERE b.queue_id < seen.queue_id
                                          ORDER BY b.queue_id DESC, b.turn DESC LIMIT 1) b)
  SELECT s.queue_id FROM seen s WHERE EXISTS (SELECT FROM braid.pending_releases(s.queue_id) OFFSET 0);
END;

-- Applies the pending releases of one queue. Returns whether it found any.
CREATE OR REPLACE FUNCTION braid.apply_releases() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue_id bigint := (SELECT q FROM braid.queues_to_release() q LIMIT 1);
BEGIN
  IF v_queue_id IS NOT NULL THEN
    PERFORM braid.enter_gate();
    PERFORM braid.release_keys(v_queue_id, '{}', '{}');
  END IF;
  RETURN v_queue_id IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION braid.settings_changed() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NEW.move_on AND NOT OLD.move_on THEN
    INSERT INTO braid.key_releases (queue_id, job_id, key)
    SELECT braid.queue_id(NEW.queue), d.id, (d.job).key FROM braid.dlq_entries d
    WHERE d.queue = NEW.queue AND (d.job).key IS NOT NULL AND EXISTS (SELECT FROM braid.key_book(braid.queue_id(NEW.queue)))
    FOR KEY SHARE -- or it could be redriven, and running, when its release arrives
    ON CONFLICT DO NOTHING;
    -- For those that die before this commits, or that its snapshot misses. See take_releases.
    INSERT INTO braid.key_releases (queue_id, job_id, key) VALUES (braid.queue_id(NEW.queue), 0, '') ON CONFLICT DO NOTHING;
  END IF;
  PERFORM braid.wake(NEW.queue, braid.queue_id(NEW.queue));
  RETURN NULL;
END $$;

DO $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = 'braid.queue_meta'::regclass AND t.tgname = 'settings_changed') THEN
    CREATE TRIGGER settings_changed AFTER UPDATE ON braid.queue_meta FOR EACH ROW EXECUTE FUNCTION braid.settings_changed();
  END IF;
END $$;
