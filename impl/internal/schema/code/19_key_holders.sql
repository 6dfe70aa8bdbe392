-- Who holds each strict key. A queue's book lists its ordinary holders in one row, so that a batch of jobs costs one write.
-- A key that has a line, or stays listed for too long, is filed in a row of its own instead.
-- Both are read from the highest turn, where the live version is, so an old snapshot adds nothing to their cost.

CREATE OR REPLACE FUNCTION braid.key_book(p_queue_id bigint) RETURNS SETOF braid.key_books LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM braid.key_books b WHERE b.queue_id = p_queue_id ORDER BY b.turn DESC LIMIT 1;
END;

CREATE OR REPLACE FUNCTION braid.filed_key(p_queue_id bigint, p_key bytea) RETURNS SETOF braid.filed_keys LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM braid.filed_keys f WHERE f.queue_id = p_queue_id AND f.key = p_key ORDER BY f.turn DESC LIMIT 1;
END;

-- The filed holders of some keys.
CREATE OR REPLACE FUNCTION braid.filed_holders(p_queue_id bigint, p_keys bytea[])
RETURNS TABLE (key bytea, job_id bigint, line_after bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT f.key, f.job_id, f.line_after FROM (SELECT unnest(p_keys) AS key) k, braid.filed_key(p_queue_id, k.key) f WHERE f.job_id IS NOT NULL;
END;

-- The holders of some keys. Here and below, IS TRUE makes IN a hash lookup whatever joins the planner may use.
CREATE OR REPLACE FUNCTION braid.holders_of(p_queue_id bigint, p_keys bytea[])
RETURNS TABLE (key bytea, job_id bigint, line_after bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT l.key, l.job_id, NULL::bigint FROM (SELECT unnest(b.keys) AS key, unnest(b.jobs) AS job_id FROM braid.key_book(p_queue_id) b) l
  WHERE (l.key IN (SELECT unnest(p_keys))) IS TRUE
  UNION ALL
  SELECT * FROM braid.filed_holders(p_queue_id, p_keys);
END;

-- For surveys. It reads every version that an old snapshot keeps.
CREATE OR REPLACE VIEW braid.key_holders AS
SELECT b.queue_id, l.job_id, l.key, false AS has_line FROM braid.key_books b, unnest(b.jobs, b.keys) l(job_id, key)
UNION ALL
SELECT f.queue_id, f.job_id, f.key, f.line_after IS NOT NULL FROM braid.filed_keys f WHERE f.job_id IS NOT NULL;

-- Files the next version of some keys, each named once. A null job frees its key.
-- Locks: the caller holds the queue's, as for all that follows.
CREATE OR REPLACE FUNCTION braid.file_keys(p_queue_id bigint, p_keys bytea[], p_jobs bigint[], p_lines_after bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  WITH changed AS MATERIALIZED (
    SELECT k.*, f.at, coalesce(f.turn, 0) + 1 AS turn
    FROM unnest(p_keys, p_jobs, p_lines_after) k(key, job_id, line_after)
    LEFT JOIN LATERAL (SELECT f.ctid AS at, f.turn FROM braid.filed_keys f WHERE f.queue_id = p_queue_id AND f.key = k.key
                       ORDER BY f.turn DESC LIMIT 1) f ON true
  ), replaced AS (
    DELETE FROM braid.filed_keys f WHERE f.ctid = ANY (ARRAY(SELECT c.at FROM changed c WHERE c.at IS NOT NULL)))
  INSERT INTO braid.filed_keys (queue_id, key, turn, job_id, line_after, freed_by)
  SELECT p_queue_id, c.key, c.turn, c.job_id, c.line_after, CASE WHEN c.job_id IS NULL THEN pg_current_xact_id() END FROM changed c;
END $$;

-- A queue's book, or a blank one.
CREATE OR REPLACE FUNCTION braid.open_book(p_queue_id bigint) RETURNS braid.key_books
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  b braid.key_books;
BEGIN
  SELECT * INTO b FROM braid.key_book(p_queue_id);
  IF NOT FOUND THEN
    SELECT p_queue_id, 0, 0, 0, '{}', '{}' INTO b.queue_id, b.turn, b.debt, b.held, b.jobs, b.keys;
  END IF;
  RETURN b;
END $$;

-- Writes the next version of a book, after a step for p_jobs jobs.
-- Why: every step rewrites the whole list, and each of its jobs pays for eight keys. Once the rest has cost
--      what filing the list would, it is filed. So a job's share is bounded, however many others hold keys.
CREATE OR REPLACE FUNCTION braid.write_book(b braid.key_books, p_jobs integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_listed integer := cardinality(b.jobs);
BEGIN
  b.debt := greatest(b.debt + v_listed - 8 * (p_jobs + 1), 0);
  IF b.debt > 16 * v_listed OR v_listed > 10000 THEN
    PERFORM braid.file_keys(b.queue_id, b.keys, b.jobs, NULL);
    SELECT 0, '{}', '{}' INTO b.debt, b.jobs, b.keys;
  END IF;
  WITH replaced AS (DELETE FROM braid.key_books o WHERE o.queue_id = b.queue_id AND o.turn = b.turn)
  INSERT INTO braid.key_books (queue_id, turn, debt, held, server_start, next_xid, open_xids, jobs, keys)
  VALUES (b.queue_id, b.turn + 1, b.debt, b.held, CASE b.server_start WHEN pg_postmaster_start_time() THEN b.server_start END,
          b.next_xid, b.open_xids, b.jobs, b.keys);
END $$;

-- A book that no longer lists some jobs.
CREATE OR REPLACE FUNCTION braid.unlist(b braid.key_books, p_jobs bigint[]) RETURNS braid.key_books
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  SELECT coalesce(array_agg(l.job_id), '{}'), coalesce(array_agg(l.key), '{}') INTO b.jobs, b.keys
  FROM (SELECT unnest(b.jobs) AS job_id, unnest(b.keys) AS key) l WHERE l.job_id NOT IN (SELECT unnest(p_jobs));
  RETURN b;
END $$;

-- Removes a batch of free keys' rows that cover no version which a snapshot keeps. Returns whether it was full.
-- Too early would only slow a lookup. An id from the future came with a copy of the database.
-- Locks: rows that the holder of a queue's lock may wait for, so the caller takes no lock after this.
CREATE OR REPLACE FUNCTION braid.tidy_keys() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_open xid8 := pg_snapshot_xmin(pg_current_snapshot());
  v_lag  integer := greatest((SELECT max(age(s.oldest)) FROM braid.snapshots() s) - age(v_open::xid), 0);
  v_kept xid8 := greatest(v_open::text::bigint - v_lag, 0)::text::xid8;
  v_rows tid[] := ARRAY(SELECT f.ctid FROM braid.filed_keys f WHERE f.freed_by < v_kept LIMIT 1000 FOR UPDATE SKIP LOCKED)
               || ARRAY(SELECT f.ctid FROM braid.filed_keys f
                        WHERE f.freed_by > greatest(pg_snapshot_xmax(pg_current_snapshot()), pg_current_xact_id_if_assigned())
                        LIMIT 1000 FOR UPDATE SKIP LOCKED);
BEGIN
  DELETE FROM braid.filed_keys f WHERE f.ctid = ANY (v_rows);
  RETURN cardinality(v_rows) >= 1000;
END $$;
