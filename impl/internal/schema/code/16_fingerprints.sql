-- Unique jobs: taking a fingerprint, and giving it up.
--
-- A job takes a row of fingerprints under two names, and is the twin of whoever holds either.
--   fingerprint  32 bytes from the producer, which cover the queue in a way that SQL cannot repeat
--   identity     the queue's id, then a digest of the rest, so it can follow the job to another queue
--
-- A row that is free is not reused, since behind an old snapshot each use would read all the versions before it.
-- The next holder adds a row, with a generation appended to each name, and only a name's newest row counts.
-- Its first row has the bare name, and is removed last.

CREATE OR REPLACE FUNCTION braid.identity_in(p_queue_id bigint, p_digest bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN int8send(p_queue_id) || substr(p_digest, 9, 24);

CREATE OR REPLACE FUNCTION braid.last_generation(p_name bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN p_name || int8send(-1);

-- With no newest, that is the bare name.
CREATE OR REPLACE FUNCTION braid.next_generation(p_name bytea, p_newest bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN p_name || coalesce(int8send(('x' || encode(substr(p_newest, 33), 'hex'))::bit(64)::bigint + 1), '');

CREATE OR REPLACE FUNCTION braid.is_held(f braid.fingerprints, p_now timestamptz) RETURNS boolean LANGUAGE sql STABLE
RETURN f.job_id IS NOT NULL AND NOT f.claimed AND (f.expires_at <= p_now) IS NOT TRUE;

-- Takes two names for a job, if one has been used before, or returns the job that holds one.
-- Actions: FindNewest, LockNewest, CheckNewest, Succeed.
-- Locks: each name's newest row, so that tidy leaves it, and so that a claim can tell that a duplicate was
--        dropped by a transaction whose writes the job could not see yet.
-- Runs:  at any isolation level. A snapshot that misses a claim, a move or a newer row gets 40001.
CREATE OR REPLACE FUNCTION braid.succeed_fingerprint(p_fingerprint bytea, p_identity bytea, p_job bigint, p_expires_at timestamptz)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  v_by_identity    braid.fingerprints;
  v_by_fingerprint braid.fingerprints;
  v_holder         bigint;
BEGIN
  LOOP
    -- One that is removed during the wait reads as none. The bare name then conflicts with whatever is left.
    SELECT * INTO v_by_identity FROM braid.fingerprints f WHERE f.identity = (
      SELECT n.identity FROM braid.fingerprints n WHERE n.identity BETWEEN p_identity AND braid.last_generation(p_identity)
      ORDER BY n.identity DESC LIMIT 1) FOR UPDATE;
    -- Only if that one is still the newest, so that whoever holds a row waits only for a newer one.
    SELECT * INTO v_by_fingerprint FROM braid.fingerprints f WHERE f.fingerprint = (
      SELECT n.fingerprint FROM braid.fingerprints n WHERE n.fingerprint BETWEEN p_fingerprint AND braid.last_generation(p_fingerprint)
      ORDER BY n.fingerprint DESC LIMIT 1)
      AND NOT EXISTS (SELECT FROM braid.fingerprints n
                      WHERE n.identity BETWEEN braid.next_generation(p_identity, v_by_identity.identity) AND braid.last_generation(p_identity))
    FOR UPDATE;

    SELECT f.job_id INTO v_holder FROM unnest(ARRAY[v_by_identity, v_by_fingerprint]) f
    WHERE braid.is_held(f, (SELECT braid.now()))
      AND NOT EXISTS (SELECT FROM braid.spent_fingerprints s WHERE s.pack = f.job_id / 100 * 100 AND f.job_id = ANY (s.job_ids) OFFSET 0)
    LIMIT 1;
    IF FOUND THEN
      RETURN v_holder;
    END IF;

    INSERT INTO braid.fingerprints (fingerprint, identity, job_id, expires_at)
    VALUES (braid.next_generation(p_fingerprint, v_by_fingerprint.fingerprint), braid.next_generation(p_identity, v_by_identity.identity),
            p_job, p_expires_at)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
      RETURN p_job;
    END IF;
  END LOOP;
END $$;

-- Takes two names for a job, or returns the job that holds one.
-- Action: TakeFirst.
-- Why: new names are taken without a read, which would set SERIALIZABLE producers against each other.
CREATE OR REPLACE FUNCTION braid.take_fingerprint(p_fingerprint bytea, p_identity bytea, p_job bigint, p_expires_at timestamptz)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.fingerprints (fingerprint, identity, job_id, expires_at) VALUES (p_fingerprint, p_identity, p_job, p_expires_at)
  ON CONFLICT DO NOTHING;
  RETURN CASE WHEN FOUND THEN p_job ELSE braid.succeed_fingerprint(p_fingerprint, p_identity, p_job, p_expires_at) END;
END $$;

CREATE OR REPLACE FUNCTION braid.period_end(p_period interval) RETURNS timestamptz LANGUAGE sql VOLATILE
RETURN date_bin(p_period, braid.now(), '1970-01-01 00:00+00') + extract(epoch FROM p_period) * interval '1 second';

-- Takes the fingerprints of a pack's jobs, in order. Those that are kept get the ids from p_id on.
-- Returns for each job the id of its twin, or null if it is kept; or null if all are.
-- p_unique has, for each job, null or an object with its period, and its fingerprint and digest in hex.
CREATE OR REPLACE FUNCTION braid.find_twins(p_queue text, p_unique jsonb, p_id bigint) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue bigint := braid.queue_id(p_queue);
  v_twins bigint[];
  v_next  bigint := p_id;
  v_id    bigint;
BEGIN
  FOR i IN 0..jsonb_array_length(p_unique) - 1 LOOP
    v_id := CASE WHEN p_unique -> i ? 'fingerprint' THEN braid.take_fingerprint(
              decode(p_unique -> i ->> 'fingerprint', 'hex'), braid.identity_in(v_queue, decode(p_unique -> i ->> 'digest', 'hex')),
              v_next, braid.period_end((p_unique -> i ->> 'period')::interval)) ELSE v_next END;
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
  v_jobs  bigint[] := ARRAY(
    SELECT j.job_id FROM braid.ranges_between(p_lane, p_first, p_last) r,
           LATERAL (SELECT braid.ended_places(r.slot, p_lane, greatest(p_first, r.first_seq), least(p_last, r.last_seq)) AS places
                    FROM braid.packs p
                    WHERE p.slot = r.slot AND p.id = r.pack AND braid.pack_options(p) @> '[{"unique_until": "claimed"}]' OFFSET 0) ended,
           LATERAL (SELECT j.job_id FROM braid.packed_jobs j
                    WHERE j.slot = r.slot AND j.pack = r.pack AND r.first_seq + j.ordinal BETWEEN p_first AND p_last
                      AND r.first_seq + j.ordinal <> ALL (ended.places) AND j.options ->> 'unique_until' = 'claimed' OFFSET 0) j);
  v_freed integer;
  e       record;
BEGIN
  IF cardinality(v_jobs) = 0 THEN
    RETURN 0;
  END IF;
  UPDATE braid.fingerprints f SET claimed = true WHERE f.ctid = ANY (ARRAY(
    SELECT g.ctid FROM braid.fingerprints g WHERE g.job_id = ANY (v_jobs) AND NOT g.claimed FOR UPDATE SKIP LOCKED));
  GET DIAGNOSTICS v_freed = ROW_COUNT;
  IF v_freed = cardinality(v_jobs) THEN
    RETURN 0;
  END IF;
  v_jobs := ARRAY(SELECT f.job_id FROM braid.fingerprints f WHERE f.job_id = ANY (v_jobs) AND NOT f.claimed);
  IF cardinality(v_jobs) > 0 THEN
    FOR e IN SELECT * FROM braid.open_entries(p_lane, p_first, p_last) o WHERE o.job_id = ANY (v_jobs) LOOP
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
  INSERT INTO braid.spent_fingerprints (pack, job_ids, spent_at)
  SELECT f.job_id / 100 * 100, array_agg(f.job_id), braid.now() FROM braid.fingerprints f
  WHERE f.job_id = ANY (p_ids) AND f.expires_at IS NULL GROUP BY 1;
END $$;
