-- Removes a batch of each sort of side row that has served its time, skipping what is locked.
-- Returns whether a batch was full.
CREATE OR REPLACE FUNCTION braid.tidy() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now      timestamptz := braid.now();
  v_finished tid[];
  v_more     boolean;
  v_dead     bigint[];
BEGIN
  IF NOT braid.try_maintenance_lock() THEN
    RETURN false;
  END IF;
  PERFORM braid.enter_gate();
  v_finished := ARRAY(SELECT f.ctid FROM braid.finished_jobs f
                      WHERE f.ended_at <= v_now - (SELECT braid.keep_finished()) LIMIT 1000);
  DELETE FROM braid.finished_jobs f WHERE f.ctid = ANY (v_finished);

  v_more := braid.tidy_fingerprints();

  -- Answers that raced with the end of their attempt, and lost.
  PERFORM braid.void_callback(c.token) FROM braid.callbacks c
  WHERE c.answer IS NOT NULL
    AND NOT EXISTS (SELECT FROM braid.deferred_jobs d WHERE d.id = c.job_id AND d.callback = c.token OFFSET 0)
    AND NOT EXISTS (SELECT FROM braid.open_entries(c.lane, c.lane_seq, c.lane_seq) OFFSET 0);

  DELETE FROM braid.workers w WHERE w.name IN (
    SELECT s.name FROM braid.workers s WHERE s.seen_at < v_now - interval '1 hour' FOR UPDATE SKIP LOCKED);

  v_dead := ARRAY(SELECT d.id FROM braid.queue_meta m,
                         LATERAL (SELECT d.id FROM braid.dlq_entries d WHERE d.queue = m.queue AND d.died_at <= v_now - m.keep_dead
                                  LIMIT 500 FOR UPDATE SKIP LOCKED) d
                  WHERE m.keep_dead IS NOT NULL LIMIT 500);
  IF cardinality(v_dead) > 0 THEN
    PERFORM braid.discard(v_dead);
  END IF;
  v_more := braid.tidy_by_key() OR v_more;
  RETURN braid.tidy_keys() OR v_more OR greatest(cardinality(v_finished), 2 * cardinality(v_dead)) >= 1000;
END $$;

CREATE OR REPLACE FUNCTION braid.announce_worker(p_name text, p_queues text[], p_kinds text[], p_any_kind text[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO braid.workers (name, queues, kinds, any_kind, started_at, seen_at)
  VALUES (p_name, p_queues, p_kinds, p_any_kind, braid.now(), braid.now())
  ON CONFLICT (name) DO UPDATE SET seen_at = EXCLUDED.seen_at;
END;

CREATE OR REPLACE FUNCTION braid.retire_worker(p_name text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM braid.workers WHERE name = p_name;
END;

-- A periodic job's last tick, and the time. Its history starts when it is first seen.
CREATE OR REPLACE FUNCTION braid.last_tick(p_name text, OUT last_tick timestamptz, OUT now timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  now := braid.now();
  INSERT INTO braid.periodic_ticks (name, last_tick) VALUES (p_name, now) ON CONFLICT DO NOTHING;
  last_tick := (SELECT t.last_tick FROM braid.periodic_ticks t WHERE t.name = p_name);
END $$;

-- True for one caller only, who enqueues the tick's job in the same transaction.
CREATE OR REPLACE FUNCTION braid.take_tick(p_name text, p_tick timestamptz) RETURNS boolean LANGUAGE sql
BEGIN ATOMIC
  WITH taken AS (UPDATE braid.periodic_ticks SET last_tick = p_tick WHERE name = p_name AND last_tick < p_tick RETURNING 1)
  SELECT EXISTS (SELECT FROM taken);
END;
