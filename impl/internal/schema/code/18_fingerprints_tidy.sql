-- Removing the rows of fingerprints that are free.
-- Why: a row stays until every snapshot can see it. A producer that had missed it could otherwise take its
--      generation again, beside a later holder. And behind an old snapshot a busy name would start over
--      at each pass, below a growing heap of dead rows.

-- The age of the oldest transaction that some snapshot may miss. This backend's own stands for those yet to be taken.
CREATE OR REPLACE FUNCTION braid.oldest_snapshot_age() RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN greatest((SELECT max(age(s.oldest)) FROM braid.snapshots() s),
                  (SELECT age(a.backend_xmin) FROM pg_stat_activity a WHERE a.pid = pg_backend_pid()));
END $$;

-- Whether a visible row is older than that. The second test is for one so old that its age has wrapped round.
CREATE OR REPLACE FUNCTION braid.is_seen_by_all(p_xmin xid, p_oldest_age integer) RETURNS boolean LANGUAGE sql STABLE
RETURN age(p_xmin) > p_oldest_age OR age(p_xmin) < age(pg_snapshot_xmax(pg_current_snapshot())::xid);

-- Removes rows that are free, and that the caller has locked. A name's first row outlasts the others:
-- it goes to the back of the list of those that expire, where it is in nobody's way.
CREATE OR REPLACE FUNCTION braid.remove_fingerprints(p_rows tid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- Without the coalesce, the planner may read the whole index of identities.
  DELETE FROM braid.fingerprints f WHERE f.ctid = ANY (p_rows) AND length(f.fingerprint) > 32 AND coalesce(length(f.identity), 0) > 32;
  UPDATE braid.fingerprints f SET job_id = NULL, expires_at = braid.now() + interval '1 minute'
  WHERE f.ctid = ANY (p_rows) AND (
    EXISTS (SELECT FROM braid.fingerprints n
            WHERE n.fingerprint > f.fingerprint AND n.fingerprint < braid.last_generation(f.fingerprint) OFFSET 0)
    OR EXISTS (SELECT FROM braid.fingerprints n WHERE n.identity > f.identity AND n.identity < braid.last_generation(f.identity) OFFSET 0));
  DELETE FROM braid.fingerprints f WHERE f.ctid = ANY (p_rows);
END $$;

-- Removes a batch. Returns whether it was full.
-- Action: Tidy.
CREATE OR REPLACE FUNCTION braid.tidy_fingerprints() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now     timestamptz := braid.now();
  -- If the oldest of a list must stay, the rest are not read, so that a pass costs no more as they pile up.
  v_expired xid := (SELECT f.xmin FROM braid.fingerprints f WHERE f.expires_at <= v_now ORDER BY f.expires_at LIMIT 1);
  v_spent   xid := (SELECT s.xmin FROM braid.spent_fingerprints s ORDER BY s.spent_at LIMIT 1);
  v_age     integer;
  v_records tid[];
  v_jobs    bigint[];
  v_rows    tid[];
BEGIN
  IF v_expired IS NULL AND v_spent IS NULL THEN
    RETURN false;
  END IF;
  v_age := braid.oldest_snapshot_age();
  v_records := ARRAY(
    SELECT s.ctid FROM (SELECT s.ctid, s.xmin, sum(cardinality(s.job_ids)) OVER (ROWS UNBOUNDED PRECEDING) AS jobs
                        FROM (SELECT s.ctid, s.xmin, s.job_ids FROM braid.spent_fingerprints s WHERE braid.is_seen_by_all(v_spent, v_age)
                              ORDER BY s.spent_at LIMIT 1000) s) s
    WHERE s.jobs < 1100 AND braid.is_seen_by_all(s.xmin, v_age));
  v_records := ARRAY(SELECT s.ctid FROM braid.spent_fingerprints s WHERE s.ctid = ANY (v_records) FOR UPDATE SKIP LOCKED);
  v_jobs := ARRAY(SELECT unnest(s.job_ids) FROM braid.spent_fingerprints s WHERE s.ctid = ANY (v_records));
  v_rows := ARRAY(SELECT f.ctid FROM braid.fingerprints f WHERE f.job_id = ANY (v_jobs) FOR UPDATE SKIP LOCKED) || ARRAY(
    SELECT f.ctid FROM (SELECT f.ctid, f.xmin FROM braid.fingerprints f WHERE f.expires_at <= v_now AND braid.is_seen_by_all(v_expired, v_age)
                        ORDER BY f.expires_at LIMIT 1000 FOR UPDATE SKIP LOCKED) f
    WHERE braid.is_seen_by_all(f.xmin, v_age));
  PERFORM braid.remove_fingerprints(v_rows);
  DELETE FROM braid.spent_fingerprints s
  WHERE s.ctid = ANY (v_records) AND NOT EXISTS (SELECT FROM braid.fingerprints f WHERE f.job_id = ANY (s.job_ids) OFFSET 0);
  RETURN cardinality(v_rows) >= 1000;
END $$;
