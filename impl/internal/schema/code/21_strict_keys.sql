-- Strict keys. A key changes hands only under the queue's lock, so parking cannot race with release.
-- Keeps: StrictKeys.  A key that has a line has a holder.

-- Of some entries at a lane's head, lets through those that get their key, and parks the rest.
-- Action: Admit.  Returns how many it parked.
CREATE OR REPLACE FUNCTION braid.admit(p_lane bigint, p_first bigint, p_last bigint, p_some_ended boolean) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue_id bigint := braid.lane_queue(p_lane);
  v_refused  bigint[];
BEGIN
  -- An insert that expects no conflict costs half, and where conflicts are many it fails early.
  IF NOT p_some_ended AND p_lane <> v_queue_id THEN
    BEGIN
      INSERT INTO braid.key_holders (queue_id, job_id, key)
      SELECT v_queue_id, e.job_id, e.key FROM braid.entries(p_lane, p_first, p_last) e WHERE e.key IS NOT NULL;
      RETURN 0;
    EXCEPTION WHEN unique_violation THEN
      NULL;
    END;
  END IF;

  WITH keyed AS MATERIALIZED (
    SELECT e.lane_seq, e.job_id, e.key FROM braid.entries(p_lane, p_first, p_last) e
    WHERE e.key IS NOT NULL
      AND (NOT p_some_ended OR e.lane_seq NOT IN (
             SELECT o.lane_seq FROM braid.outcomes o WHERE o.lane = p_lane AND o.lane_seq BETWEEN p_first AND p_last))
  ), taken AS (
    INSERT INTO braid.key_holders (queue_id, job_id, key)
    SELECT v_queue_id, k.job_id, k.key FROM keyed k ORDER BY k.lane_seq
    ON CONFLICT DO NOTHING RETURNING job_id
  )
  SELECT array_agg(k.lane_seq) INTO v_refused FROM keyed k
  WHERE k.job_id NOT IN (SELECT t.job_id FROM taken t)
    AND k.job_id IS DISTINCT FROM (SELECT h.job_id FROM braid.key_holders h WHERE h.queue_id = v_queue_id AND h.key = k.key);
  IF v_refused IS NOT NULL THEN
    PERFORM braid.park(p_lane, p_first, p_last, v_refused);
  END IF;
  RETURN coalesce(cardinality(v_refused), 0);
END $$;

-- Takes keys from those of these jobs that hold them, and from the jobs that CompleteTx has
-- ended, and hands each key to the first job of its line.
-- Action: Release.  Locks: the queue's, unless none of the keys is held.
CREATE OR REPLACE FUNCTION braid.release_keys(p_queue_id bigint, p_keys bytea[], p_jobs bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- Found before the lock, which claims wait for.
  v_rows   tid[] := ARRAY(SELECT r FROM braid.holder_rows(p_queue_id, p_keys) r);
  v_freed  bytea[];
  v_firsts bigint[];
  v_next   braid.job_record[];
BEGIN
  IF cardinality(v_rows) = 0 AND cardinality(p_keys) > 0 THEN
    RETURN;
  END IF;
  PERFORM braid.lock_queue(p_queue_id);
  WITH freed AS (
    DELETE FROM braid.key_holders h
    WHERE h.ctid = ANY (v_rows) AND (NOT h.has_line AND h.queue_id = p_queue_id AND h.job_id IN (SELECT unnest(p_jobs))) IS TRUE
    RETURNING h.key)
  SELECT array_agg(key) INTO v_freed FROM freed;

  -- The rest are looked up again: a claim that has just begun a key's line has moved its row.
  p_keys := CASE WHEN cardinality(v_freed) = cardinality(p_keys) THEN '{}'
                 ELSE ARRAY(SELECT unnest(p_keys) EXCEPT SELECT unnest(v_freed)) END;
  WITH pending AS (DELETE FROM braid.key_releases r WHERE r.queue_id = p_queue_id RETURNING r.key, r.job_id)
  SELECT p_keys || array_agg(key), p_jobs || array_agg(job_id) INTO p_keys, p_jobs FROM pending;
  IF cardinality(p_keys) = 0 THEN
    RETURN;
  END IF;

  WITH freed AS (
    DELETE FROM braid.key_holders h
    WHERE h.ctid = ANY (ARRAY(SELECT r FROM braid.holder_rows(p_queue_id, p_keys) r))
      AND (h.job_id IN (SELECT unnest(p_jobs))) IS TRUE
    RETURNING h.key, h.has_line)
  SELECT array_agg(key) INTO v_freed FROM freed WHERE has_line;
  IF v_freed IS NULL THEN
    RETURN;
  END IF;

  v_firsts := ARRAY(
    SELECT line.id FROM unnest(v_freed) freed(key),
           LATERAL (SELECT f.id FROM braid.blocked_jobs f WHERE f.queue_id = p_queue_id AND f.key = freed.key
                    ORDER BY f.stamp LIMIT 1) line);
  PERFORM braid.split_blocked(v_firsts);
  v_next := braid.unblock(v_firsts);
  INSERT INTO braid.key_holders (queue_id, job_id, key, has_line) SELECT p_queue_id, j.id, j.key, true FROM unnest(v_next) j;
  PERFORM braid.reenter(v_next, 'release');
END $$;

-- A queue that was strict, then not, then strict again can have the front of a key's line in
-- blocked_jobs and the rest still in the release lane. Before a line is taken out whole, this
-- parks the rest behind it.
CREATE OR REPLACE FUNCTION braid.gather_lines(p_queue_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_seqs bigint[];
BEGIN
  IF NOT EXISTS (SELECT FROM braid.key_holders h WHERE h.queue_id = p_queue_id) THEN
    RETURN;
  END IF;
  v_seqs := ARRAY(
    SELECT e.lane_seq FROM braid.lane_heads l, braid.open_entries(l.lane, l.head_seq, 1::bigint << 62) e
    WHERE l.lane = p_queue_id
      AND e.job_id <> (SELECT h.job_id FROM braid.key_holders h WHERE h.queue_id = p_queue_id AND h.key = e.key)
    ORDER BY e.lane_seq);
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
  v_keys bytea[] := ARRAY(SELECT h.key FROM braid.key_holders h WHERE h.queue_id = p_queue_id ORDER BY h.key
                          LIMIT least(greatest(v_most, 1000), 100000));
  v_ids  bigint[];
BEGIN
  PERFORM braid.gather_lines(p_queue_id);
  DELETE FROM braid.key_holders h WHERE h.ctid = ANY (ARRAY(SELECT r FROM braid.holder_rows(p_queue_id, v_keys) r));
  v_ids := ARRAY(SELECT b.id FROM unnest(v_keys) k(key),
                        LATERAL (SELECT b.id, b.stamp FROM braid.blocked_jobs b WHERE b.queue_id = p_queue_id AND b.key = k.key OFFSET 0) b
                 ORDER BY b.stamp);
  FOR v_from IN 1..cardinality(v_ids) BY 500 LOOP
    PERFORM braid.reenter(braid.unblock(v_ids[v_from:v_from + 499]), 'release');
  END LOOP;
  RETURN EXISTS (SELECT FROM braid.key_holders h WHERE h.queue_id = p_queue_id);
END $$;

-- Applies the releases that CompleteTx left in one queue. Returns whether it found any.
CREATE OR REPLACE FUNCTION braid.apply_releases() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue_id bigint := (SELECT min(r.queue_id) FROM braid.key_releases r);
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
    WHERE d.queue = NEW.queue AND (d.job).key IS NOT NULL
    FOR KEY SHARE -- or it could be redriven, and running, when its release arrives
    ON CONFLICT DO NOTHING;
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
