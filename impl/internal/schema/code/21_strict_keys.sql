-- Strict keys. A key changes hands only under the queue's lock, so parking cannot race with release.
-- Keeps: StrictKeys.  A key that has a line has a holder.

-- What admitting and ending need of entries. It costs half, since it joins nothing for each job.
CREATE OR REPLACE FUNCTION braid.entry_keys(p_lane bigint, p_first bigint, p_last bigint)
RETURNS TABLE (lane_seq bigint, job_id bigint, queue text, key bytea, has_unique boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT p.first_seq + p.i, coalesce(p.job_ids[p.i + 1], p.job_id, p.id + p.i), p.queue,
         nullif(braid.packed_item(p.keys, p.key_ends, p.i), ''), p.has_unique
  FROM (SELECT r.first_seq, r.has_unique, p.*,
               generate_series(greatest(p_first - r.first_seq, 0)::integer, (least(p_last, r.last_seq) - r.first_seq)::integer) AS i
        FROM braid.ranges_between(p_lane, p_first, p_last) r,
             LATERAL (SELECT p.id, p.job_id, p.job_ids, p.queue, p.keys, p.key_ends FROM braid.packs p
                      WHERE p.slot = r.slot AND p.id = r.pack OFFSET 0) p) p;
END;

-- Of some entries at a lane's head, lets through those that get their key, and parks the rest.
-- Action: Admit.  Returns how many it parked.
CREATE OR REPLACE FUNCTION braid.admit(p_lane bigint, p_first bigint, p_last bigint, p_some_ended boolean) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  b         braid.key_books;
  v_seqs    bigint[];
  v_jobs    bigint[];
  v_keys    bytea[];
  v_refused bigint[];
BEGIN
  SELECT array_agg(e.lane_seq), array_agg(e.job_id), array_agg(e.key) INTO v_seqs, v_jobs, v_keys
  FROM (SELECT * FROM braid.entry_keys(p_lane, p_first, p_last) OFFSET 0) e
  WHERE e.key IS NOT NULL
    AND (NOT p_some_ended OR e.lane_seq NOT IN (
           SELECT o.lane_seq FROM braid.outcomes o WHERE o.lane = p_lane AND o.lane_seq BETWEEN p_first AND p_last));
  IF v_keys IS NULL THEN
    RETURN 0;
  END IF;

  b := braid.open_book(braid.lane_queue(p_lane));
  -- Usually every key is free and comes once, which costs much less to see than who gets each.
  IF (SELECT count(*) FROM (SELECT DISTINCT unnest(v_keys)) k) < cardinality(v_keys)
     OR EXISTS (SELECT FROM (SELECT unnest(b.keys) AS key) l WHERE (l.key IN (SELECT unnest(v_keys))) IS TRUE)
     OR b.held > cardinality(b.keys) AND EXISTS (SELECT FROM braid.filed_holders(b.queue_id, v_keys)) THEN
    SELECT array_agg(c.lane_seq) FILTER (WHERE c.job_id <> c.holder),
           array_agg(c.job_id) FILTER (WHERE c.takes), array_agg(c.key) FILTER (WHERE c.takes)
    INTO v_refused, v_jobs, v_keys
    FROM (SELECT c.*, first_value(c.job_id) OVER line AS holder, c.lane_seq = first_value(c.lane_seq) OVER line AS takes
          FROM (SELECT NULL AS lane_seq, h.job_id, h.key FROM braid.holders_of(b.queue_id, ARRAY(SELECT DISTINCT unnest(v_keys))) h
                UNION ALL SELECT unnest(v_seqs), unnest(v_jobs), unnest(v_keys)) c
          WINDOW line AS (PARTITION BY c.key ORDER BY c.lane_seq NULLS FIRST)) c;
  END IF;
  b.held := b.held + coalesce(cardinality(v_jobs), 0);
  b.jobs := b.jobs || v_jobs;
  b.keys := b.keys || v_keys;
  -- A step that only reads the list adds to the debt too.
  IF b.jobs <> '{}' THEN
    PERFORM braid.write_book(b, cardinality(v_seqs));
  END IF;
  IF v_refused IS NOT NULL THEN
    PERFORM braid.park(p_lane, p_first, p_last, v_refused);
  END IF;
  RETURN coalesce(cardinality(v_refused), 0);
END $$;

-- Takes filed keys from those of these jobs that hold them, and hands each to the first job of its line.
-- Returns how many came free, for want of one.
CREATE OR REPLACE FUNCTION braid.hand_on(p_queue_id bigint, p_keys bytea[], p_jobs bigint[]) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_keys   bytea[];
  v_next   bigint[];
  v_stamps bigint[];
  v_firsts bigint[];
BEGIN
  SELECT array_agg(h.key), array_agg(line.id), array_agg(line.stamp - line.size + 1) INTO v_keys, v_next, v_stamps
  FROM braid.filed_holders(p_queue_id, ARRAY(SELECT DISTINCT unnest(p_keys))) h
  LEFT JOIN LATERAL (SELECT f.id, f.stamp, f.size FROM braid.blocked_jobs f
                     WHERE f.queue_id = p_queue_id AND f.key = h.key AND f.stamp > h.line_after ORDER BY f.stamp LIMIT 1) line ON true
  WHERE (h.job_id IN (SELECT unnest(p_jobs))) IS TRUE;
  IF v_keys IS NULL THEN
    RETURN 0;
  END IF;
  PERFORM braid.file_keys(p_queue_id, v_keys, v_next, v_stamps);
  v_firsts := array_remove(v_next, NULL);
  IF v_firsts <> '{}' THEN
    PERFORM braid.split_blocked(v_firsts);
    PERFORM braid.reenter(braid.unblock(v_firsts), 'release');
  END IF;
  RETURN cardinality(v_keys) - cardinality(v_firsts);
END $$;

-- Takes keys from those of these jobs that hold them. If any does, or none is named, it applies the pending releases too.
-- Action: Release.  Locks: the queue's.
CREATE OR REPLACE FUNCTION braid.release_keys(p_queue_id bigint, p_keys bytea[], p_jobs bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  b         braid.key_books;
  v_pending record;
  v_marked  boolean;
  v_listed  integer;
  v_freed   integer;
BEGIN
  PERFORM braid.lock_queue(p_queue_id);
  b := braid.open_book(p_queue_id);
  v_marked := EXISTS (SELECT FROM braid.pending_releases(p_queue_id))
              AND (p_jobs = '{}' OR EXISTS (SELECT FROM braid.holders_of(p_queue_id, p_keys) h WHERE h.job_id = ANY (p_jobs)));
  IF v_marked THEN
    v_pending := braid.take_releases(b);
    b := v_pending.book;
    p_keys := p_keys || v_pending.keys;
    p_jobs := p_jobs || v_pending.jobs;
  END IF;

  v_listed := cardinality(b.jobs);
  b := braid.unlist(b, p_jobs);
  v_freed := v_listed - cardinality(b.jobs);
  IF v_freed < cardinality(p_jobs) AND b.held > v_listed THEN
    v_freed := v_freed + braid.hand_on(p_queue_id, p_keys, p_jobs);
  END IF;
  IF v_marked OR v_freed > 0 OR v_listed > 0 THEN
    b.held := b.held - v_freed;
    PERFORM braid.write_book(b, cardinality(p_jobs));
  END IF;
END $$;

-- A queue that was strict, then not, then strict again can have the front of a key's line in
-- blocked_jobs and the rest still in the release lane. Before a line is taken out whole, this
-- parks the rest behind it.
CREATE OR REPLACE FUNCTION braid.gather_lines(p_queue_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_seqs bigint[];
BEGIN
  IF NOT EXISTS (SELECT FROM braid.key_book(p_queue_id) b WHERE b.held > 0) THEN
    RETURN;
  END IF;
  v_seqs := ARRAY(
    WITH waiting AS MATERIALIZED (
      SELECT e.lane_seq, e.job_id, e.key FROM braid.lane_heads l, braid.open_entries(l.lane, l.head_seq, 1::bigint << 62) e
      WHERE l.lane = p_queue_id
    ), holders AS MATERIALIZED (
      SELECT h.* FROM (SELECT array_agg(DISTINCT w.key) AS keys FROM waiting w) k, braid.holders_of(p_queue_id, k.keys) h)
    SELECT w.lane_seq FROM waiting w
    WHERE (w.key IN (SELECT h.key FROM holders h)) IS TRUE AND w.job_id NOT IN (SELECT h.job_id FROM holders h) ORDER BY w.lane_seq);
  IF cardinality(v_seqs) > 0 THEN
    PERFORM braid.park(p_queue_id, v_seqs[1], v_seqs[cardinality(v_seqs)], v_seqs);
    PERFORM braid.step_over_ended(p_queue_id);
  END IF;
END $$;

-- Frees some keys of a queue that is no longer strict, each with its whole line: half a line
-- would be reordered if the queue became strict again. Returns whether keys are left.
-- Action: DissolveLines.
CREATE OR REPLACE FUNCTION braid.dissolve_lines(p_queue_id bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- Each step reads the whole release lane, so the steps grow with it.
  v_most bigint := (SELECT (e.published_seq - c.claimed_seq) / 2 FROM braid.lane_ends e JOIN braid.lane_cursors c USING (lane)
                    WHERE lane = p_queue_id);
  b      braid.key_books;
  v_keys bytea[];
  v_ids  bigint[];
BEGIN
  PERFORM braid.gather_lines(p_queue_id);
  v_keys := ARRAY(SELECT f.key FROM braid.filed_keys f WHERE f.queue_id = p_queue_id AND f.job_id IS NOT NULL
                  LIMIT least(greatest(v_most, 1000), 100000));
  v_ids := ARRAY(SELECT line.id FROM braid.filed_holders(p_queue_id, v_keys) h,
                        LATERAL (SELECT f.id, f.stamp FROM braid.blocked_jobs f
                                 WHERE f.queue_id = p_queue_id AND f.key = h.key AND f.stamp > h.line_after OFFSET 0) line
                 ORDER BY line.stamp);
  PERFORM braid.file_keys(p_queue_id, v_keys, NULL, NULL);
  b := braid.open_book(p_queue_id);
  b.held := CASE v_keys WHEN '{}' THEN 0 ELSE b.held - cardinality(b.jobs) - cardinality(v_keys) END;
  PERFORM braid.write_book(braid.unlist(b, b.jobs), cardinality(b.jobs));
  FOR v_from IN 1..cardinality(v_ids) BY 500 LOOP
    PERFORM braid.reenter(braid.unblock(v_ids[v_from:v_from + 499]), 'release');
  END LOOP;
  RETURN b.held > 0;
END $$;
