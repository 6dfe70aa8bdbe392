-- The lines of jobs that wait for a strict key. They change only under their queue's lock.

-- Whether a pack's jobs are new, and differ only in their arguments.
CREATE OR REPLACE FUNCTION braid.has_one_key(p braid.packs) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p.job_ids IS NULL AND p.options -> 1 IS NULL AND p.key_ends[1] > 0
                 AND substr(p.keys, p.key_ends[1] + 1) = substr(p.keys, 1, p.key_ends[1] * (p.size - 1))
            THEN p.key_ends = ARRAY(SELECT generate_series(p.key_ends[1], p.key_ends[1] * p.size, p.key_ends[1])) END;

-- Like entries, except that with p_packed the first entry of a pack of one key stands for all of it.
-- The pack that has the last place never does.
CREATE OR REPLACE FUNCTION braid.entries_to_park(p_lane bigint, p_first bigint, p_last bigint, p_packed boolean)
RETURNS TABLE (slot smallint, lane_seq bigint, job_id bigint, key bytea, job braid.job_record,
               size smallint, args bytea, arg_ends integer[])
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT r.slot, r.first_seq + j.ordinal, j.job_id, j.key, j.job, coalesce(whole.size, 1), whole.args, whole.arg_ends
  FROM braid.ranges_between(p_lane, p_first, p_last) r
  LEFT JOIN LATERAL (SELECT p.size, p.args, p.arg_ends FROM braid.packs p
                     WHERE p_packed AND p_first <= r.first_seq AND r.first_seq < r.last_seq AND r.last_seq < p_last
                       AND p.slot = r.slot AND p.id = r.pack AND braid.has_one_key(p) LIMIT 1) whole ON true,
  LATERAL (SELECT * FROM braid.packed_jobs j
           WHERE j.slot = r.slot AND j.pack = r.pack
             AND j.ordinal BETWEEN p_first - r.first_seq AND CASE WHEN whole.size IS NULL THEN p_last - r.first_seq ELSE 0 END
           OFFSET 0) j;
END;

-- How many of some entries, from the first on, wait for a key that another job holds.
CREATE OR REPLACE FUNCTION braid.count_blocked(p_lane bigint, p_first bigint, p_last bigint) RETURNS integer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (
    WITH entries AS MATERIALIZED (
      SELECT e.lane_seq, e.job_id, e.key, e.size FROM braid.entries_to_park(p_lane, p_first, p_last, true) e
    ), holders AS MATERIALIZED (
      SELECT h.* FROM (SELECT array_agg(DISTINCT e.key) AS keys FROM entries e) k, braid.holders_of(braid.lane_queue(p_lane), k.keys) h)
    SELECT coalesce(sum(e.size), 0) FROM entries e
    WHERE e.lane_seq < (
      SELECT coalesce(min(e.lane_seq), p_last + 1) FROM entries e
      WHERE (e.key IN (SELECT h.key FROM holders h)) IS NOT TRUE OR (e.job_id IN (SELECT h.job_id FROM holders h)) IS TRUE));
END $$;

-- Makes the holders of some keys remember that their lines have stamps above p_after, which files those that are listed.
-- A holder's own stamp is lower, except in a copy whose sequence was left behind.
CREATE OR REPLACE FUNCTION braid.begin_lines(p_queue_id bigint, p_keys bytea[], p_after bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_keys bytea[];
  v_jobs bigint[];
BEGIN
  SELECT array_agg(h.key), array_agg(h.job_id) INTO v_keys, v_jobs FROM braid.holders_of(p_queue_id, p_keys) h
  WHERE h.line_after IS NULL OR h.line_after > p_after;
  IF v_keys IS NOT NULL THEN
    PERFORM braid.file_keys(p_queue_id, v_keys, v_jobs, array_fill(p_after, ARRAY[cardinality(v_keys)]));
    PERFORM braid.write_book(braid.unlist(braid.open_book(p_queue_id), v_jobs), cardinality(v_jobs));
  END IF;
END $$;

-- Ends the entries between two places, or just the listed ones among them, and adds their jobs to their keys' lines.
-- With no list, a pack of one key leaves the ring whole, and its places become a gap. Returns how many did.
-- Action: Park.
-- Why:    the last place stays, so that the lane's end and its cursor outlive the slot as they always do.
CREATE OR REPLACE FUNCTION braid.park(p_lane bigint, p_first bigint, p_last bigint, p_seqs bigint[]) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now   timestamptz := braid.now();
  v_keys  bytea[];
  v_after bigint;
  v_packs bigint[];
  v_gap   integer;
BEGIN
  PERFORM braid.current_slot();
  WITH parked AS MATERIALIZED (
    SELECT e.* FROM braid.entries_to_park(p_lane, p_first, p_last, p_seqs IS NULL) e
    WHERE p_seqs IS NULL OR e.lane_seq IN (SELECT unnest(p_seqs)) ORDER BY e.lane_seq
  ), ended AS (
    INSERT INTO braid.outcomes (lane, lane_seq, ended_at, outcome, slot)
    SELECT p_lane, p.lane_seq, v_now, 'parked', p.slot FROM parked p WHERE p.size = 1
  ), blocked AS (
    INSERT INTO braid.blocked_jobs (id, queue_id, stamp, size, key, job, args, arg_ends)
    SELECT p.job_id, braid.lane_queue(p_lane), nextval('braid.stamps') * 100, p.size, p.key, p.job, p.args, p.arg_ends FROM parked p
    RETURNING id, stamp, size, key)
  SELECT array_agg(DISTINCT b.key), min(b.stamp - b.size), array_agg(b.id) FILTER (WHERE b.size > 1), sum(b.size) FILTER (WHERE b.size > 1)
  INTO v_keys, v_after, v_packs, v_gap FROM blocked b;
  PERFORM braid.begin_lines(braid.lane_queue(p_lane), v_keys, v_after);
  IF v_gap > 0 THEN
    DELETE FROM braid.ranges r WHERE r.pack = ANY (v_packs);
    -- A plan for any slot would lock all four, and wait for the census of another.
    EXECUTE 'DELETE FROM braid.packs p WHERE p.slot = $1 AND p.id = ANY ($2)'
    USING (SELECT r.slot FROM braid.ranges_between(p_lane, p_last, p_last) r), v_packs;
  END IF;
  RETURN coalesce(v_gap, 0);
END $$;

CREATE OR REPLACE FUNCTION braid.job_like(j braid.job_record, p_id bigint, p_args bytea) RETURNS braid.job_record
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  j.id := p_id;
  j.args := p_args;
  RETURN j;
END $$;

-- Job i, from 0, of a row of blocked_jobs.
CREATE OR REPLACE FUNCTION braid.unpack_blocked(b braid.blocked_jobs, i integer) RETURNS braid.job_record LANGUAGE sql IMMUTABLE
RETURN CASE WHEN i = 0 THEN b.job ELSE braid.job_like(b.job, b.id + i, braid.packed_item(b.args, b.arg_ends, i)) END;

CREATE OR REPLACE FUNCTION braid.blocked_in(b braid.blocked_jobs) RETURNS TABLE (id bigint, stamp bigint, job braid.job_record)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT b.id + i, b.stamp - b.size + 1 + i, braid.unpack_blocked(b, i) FROM generate_series(0, b.size - 1) i;
END;

-- Gives each job of these rows a row of its own. The first keeps the row's id.
CREATE OR REPLACE FUNCTION braid.split_blocked(p_rows bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  WITH whole AS (DELETE FROM braid.blocked_jobs b WHERE b.id = ANY (p_rows) AND b.size > 1 RETURNING b)
  INSERT INTO braid.blocked_jobs (id, queue_id, stamp, key, job)
  SELECT j.id, (w.b).queue_id, j.stamp, (w.b).key, j.job FROM whole w, braid.blocked_in(w.b) j;
END $$;

-- Takes rows out of their lines, and returns their jobs in the order they were parked.
CREATE OR REPLACE FUNCTION braid.unblock(p_rows bigint[]) RETURNS braid.job_record[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_jobs braid.job_record[];
BEGIN
  WITH taken AS (DELETE FROM braid.blocked_jobs b WHERE b.id = ANY (p_rows) RETURNING b)
  SELECT array_agg(j.job ORDER BY j.stamp) INTO v_jobs FROM taken t, braid.blocked_in(t.b) j;
  RETURN v_jobs;
END $$;
