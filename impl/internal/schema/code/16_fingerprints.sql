-- Unique jobs: taking a fingerprint, and giving it up.

-- Takes a fingerprint for a job, or returns the job that has it.
-- Locks: the fingerprint's row either way, so that a claim can tell that a duplicate was
--        dropped by a transaction whose writes the job could not see yet.
CREATE OR REPLACE FUNCTION braid.take_fingerprint(p_fingerprint bytea, p_job bigint, p_period interval) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now timestamptz := braid.now();
BEGIN
  INSERT INTO braid.fingerprints AS f (fingerprint, job_id, expires_at)
  VALUES (p_fingerprint, p_job, date_bin(p_period, v_now, '1970-01-01 00:00+00') + extract(epoch FROM p_period) * interval '1 second')
  ON CONFLICT (fingerprint) DO UPDATE SET job_id = EXCLUDED.job_id, expires_at = EXCLUDED.expires_at
  WHERE f.expires_at <= v_now OR EXISTS (SELECT FROM braid.spent_fingerprints s WHERE s.job_id = f.job_id);
  IF FOUND THEN
    RETURN p_job;
  END IF;
  RETURN (SELECT f.job_id FROM braid.fingerprints f WHERE f.fingerprint = p_fingerprint);
END $$;

-- Takes the fingerprints of a pack's jobs, in order. Those that are kept get the ids from p_id on.
-- Returns for each job the id of its twin, or null if it is kept; or null if all are.
-- p_unique has, for each job, null or an object with its fingerprint in hex and its period.
CREATE OR REPLACE FUNCTION braid.find_twins(p_unique jsonb, p_id bigint) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_twins bigint[];
  v_next  bigint := p_id;
  v_id    bigint;
BEGIN
  FOR i IN 0..jsonb_array_length(p_unique) - 1 LOOP
    v_id := CASE WHEN p_unique -> i ? 'fingerprint' THEN braid.take_fingerprint(
              decode(p_unique -> i ->> 'fingerprint', 'hex'), v_next, (p_unique -> i ->> 'period')::interval) ELSE v_next END;
    v_twins := array_append(v_twins, nullif(v_id, v_next));
    v_next := v_next + (v_id = v_next)::integer;
  END LOOP;
  RETURN CASE WHEN v_next - p_id < cardinality(v_twins) THEN v_twins END;
END $$;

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

-- One for a period counts whatever becomes of its job.
CREATE OR REPLACE FUNCTION braid.spend_fingerprints(p_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.spent_fingerprints (job_id)
  SELECT f.job_id FROM braid.fingerprints f WHERE f.job_id = ANY (p_ids) AND f.expires_at IS NULL
  ON CONFLICT DO NOTHING;
END $$;

-- Removes a batch of those that no longer count. Returns whether it was full.
CREATE OR REPLACE FUNCTION braid.tidy_fingerprints() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now     timestamptz := braid.now();
  v_expired tid[];
  v_spent   bigint[];
BEGIN
  v_expired := ARRAY(SELECT f.ctid FROM braid.fingerprints f WHERE f.expires_at <= v_now LIMIT 1000 FOR UPDATE SKIP LOCKED);
  v_spent := ARRAY(SELECT s.job_id FROM braid.spent_fingerprints s LIMIT 1000);
  v_expired := v_expired || ARRAY(SELECT f.ctid FROM braid.fingerprints f WHERE f.job_id = ANY (v_spent) FOR UPDATE SKIP LOCKED);
  DELETE FROM braid.fingerprints f WHERE f.ctid = ANY (v_expired);
  DELETE FROM braid.spent_fingerprints s
  WHERE s.job_id = ANY (v_spent) AND NOT EXISTS (SELECT FROM braid.fingerprints f WHERE f.job_id = s.job_id OFFSET 0);
  RETURN greatest(cardinality(v_expired), cardinality(v_spent)) >= 1000;
END $$;
