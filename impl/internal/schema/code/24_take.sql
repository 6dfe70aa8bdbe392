-- Taking one run of a lane.

-- Gives up the fingerprints of jobs that are unique until claimed. A fingerprint that is locked
-- has just turned a duplicate away, in a transaction that this run could not see into; that job
-- is snoozed for a moment instead. Returns how many were.
CREATE OR REPLACE FUNCTION braid.start_unique(p_lane bigint, p_first bigint, p_last bigint) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_jobs bigint[] := ARRAY(SELECT o.job_id FROM braid.open_entries(p_lane, p_first, p_last) o
                           WHERE o.options ->> 'unique_until' = 'claimed');
  e      record;
BEGIN
  DELETE FROM braid.fingerprints f WHERE f.ctid = ANY (ARRAY(
    SELECT g.at FROM unnest(v_jobs) id,
           LATERAL (SELECT g.ctid AS at FROM braid.fingerprints g WHERE g.job_id = id FOR UPDATE SKIP LOCKED) g));
  v_jobs := ARRAY(SELECT id FROM unnest(v_jobs) id WHERE EXISTS (SELECT FROM braid.fingerprints f WHERE f.job_id = id OFFSET 0));
  IF cardinality(v_jobs) > 0 THEN
    FOR e IN SELECT * FROM braid.entries(p_lane, p_first, p_last) o WHERE o.job_id = ANY (v_jobs) LOOP
      INSERT INTO braid.outcomes (lane, lane_seq, ended_at, outcome, slot) VALUES (p_lane, e.lane_seq, braid.now(), 'snoozed', e.slot);
      PERFORM braid.defer(e.job, '100 milliseconds', NULL);
    END LOOP;
  END IF;
  RETURN cardinality(v_jobs);
END $$;

-- The settings that decide what a claim may take, and under which lock.
CREATE OR REPLACE FUNCTION braid.claim_mode(m braid.queue_meta) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN (m.paused IS TRUE)::integer + 2 * (m.strict IS TRUE)::integer + 4 * (m.rate_limit IS NOT NULL)::integer;

-- Takes one run. It looks p_ahead entries further than it wants, to park a stuck key's followers in bulk.
-- Of the run's entries, the worker gets taken, and packed were parked as whole packs.
-- stop is next_run's, or 'changed' if the queue's settings are no longer p_meta.
-- Action: Claim.  Keeps: LaneFIFO.
-- Locks:  the caller holds the lane's claim lock.
-- Why:    the cursor is read in a statement that starts after that lock was taken; an older snapshot would hand
--         out the last claimer's entries again. The settings are read in the same one as the run, so that
--         a setting binds every job that was enqueued after it.
CREATE OR REPLACE FUNCTION braid.take_run(
  p_queue text, p_meta braid.queue_meta, p_lane bigint, p_want integer, p_ahead integer, p_max_bytes integer,
  p_lease interval, p_worker text, p_token bigint,
  OUT slot smallint, OUT first_seq bigint, OUT last_seq bigint, OUT size integer, OUT taken integer,
  OUT packed integer, OUT bytes integer, OUT stop text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_cursor     bigint;
  v_some_ended boolean;
  v_has_unique boolean;
  v_blocked    integer;
  v_now        timestamptz := braid.now();
BEGIN
  SELECT c.claimed_seq, EXISTS (SELECT FROM braid.outcomes o WHERE o.lane = p_lane AND o.lane_seq > c.claimed_seq),
         r.slot, r.first_seq, r.last_seq, r.size, r.size, 0, r.bytes, r.has_unique, r.stop
  INTO v_cursor, v_some_ended, slot, first_seq, last_seq, size, taken, packed, bytes, v_has_unique, stop
  FROM braid.lane_cursors c,
       braid.next_run(p_lane, c.claimed_seq, p_want + p_ahead, p_max_bytes, NOT EXISTS (
         SELECT FROM braid.lanes l WHERE l.lane BETWEEN p_lane & -64 AND p_lane | 63 AND l.lane <> p_lane)) r
  WHERE c.lane = p_lane
    AND braid.claim_mode(p_meta) = coalesce((SELECT braid.claim_mode(m) FROM braid.queue_meta m WHERE m.queue = p_queue), 0);
  IF NOT FOUND THEN
    SELECT 0, 0, 0, 0, 'changed' INTO size, taken, packed, bytes, stop;
  END IF;
  IF size > p_want THEN
    v_blocked := braid.count_blocked(p_lane, first_seq, last_seq);
    IF v_blocked < size THEN
      SELECT r.last_seq, r.size, r.size, r.bytes, r.has_unique, r.stop INTO last_seq, size, taken, bytes, v_has_unique, stop
      FROM braid.next_run(p_lane, v_cursor, coalesce(nullif(v_blocked, 0), p_want), p_max_bytes, false) r;
    END IF;
  END IF;
  IF size = 0 THEN
    RETURN;
  END IF;

  IF v_some_ended THEN
    taken := taken - (SELECT e.ended FROM braid.ended_between(slot, p_lane, first_seq, last_seq) e);
  END IF;
  IF v_blocked > 0 AND taken = size THEN
    packed := braid.park(p_lane, first_seq, last_seq, NULL);
    taken := 0;
  ELSIF p_meta."strict" THEN
    taken := taken - braid.admit(p_lane, first_seq, last_seq, taken < size);
  END IF;
  INSERT INTO braid.receipts (lane, first_seq, last_seq, claimed_at, expires_at, token, size, slot, worker, has_ties)
  VALUES (p_lane, first_seq, last_seq, v_now, v_now + p_lease, p_token, size - packed, slot, p_worker, v_has_unique OR p_meta."strict" IS TRUE);
  IF v_has_unique THEN
    taken := taken - braid.start_unique(p_lane, first_seq, last_seq);
  END IF;
  IF v_some_ended THEN
    PERFORM braid.step_over_ended(p_lane);
  END IF;
END $$;
