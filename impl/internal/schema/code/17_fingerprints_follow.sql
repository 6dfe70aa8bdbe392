-- Uniqueness follows a job that is moved or redriven. Where a twin is there first, both jobs are kept, and
-- the twin alone drops duplicates.
-- Locks: these come after a queue's lock, so they wait only briefly for a producer. The client tries again after 55P03.

-- The names that a job's row gives it in its queue. A row from schema 1 has what braid.enqueue would give it now.
CREATE OR REPLACE FUNCTION braid.unique_names(f braid.fingerprints, p_queue text) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY[encode(substr(f.fingerprint, 1, 32), 'hex'),
             encode(braid.identity_in(braid.queue_id(p_queue), coalesce(f.identity, sha256(f.fingerprint))), 'hex')];

-- A dead job keeps its names for a redrive, since its row is tidied away.
CREATE OR REPLACE FUNCTION braid.with_unique_names(j braid.job_record) RETURNS braid.job_record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF j.unique_until IS NOT NULL AND j.unique_names IS NULL THEN
    j.unique_names := (SELECT braid.unique_names(f, j.queue) FROM braid.fingerprints f WHERE f.job_id = j.id);
  END IF;
  RETURN j;
END $$;

-- Takes a job's row from it, and returns the row as it was. Its job can then take another.
CREATE OR REPLACE FUNCTION braid.disown_fingerprint(p_job bigint) RETURNS braid.fingerprints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_row braid.fingerprints;
BEGIN
  SELECT * INTO v_row FROM braid.fingerprints f WHERE f.job_id = p_job FOR UPDATE;
  IF FOUND THEN
    UPDATE braid.fingerprints f SET job_id = NULL, expires_at = braid.now() WHERE f.fingerprint = v_row.fingerprint;
  END IF;
  RETURN v_row;
END $$;

-- j is already in its new queue. The producer's fingerprint covers the old one, so the identity serves as both names.
CREATE OR REPLACE FUNCTION braid.move_fingerprint(j braid.job_record) RETURNS braid.job_record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
  v_row      braid.fingerprints := braid.disown_fingerprint(j.id);
  v_identity bytea := braid.identity_in(
    braid.queue_id(j.queue), decode(coalesce(j.unique_names[2], (braid.unique_names(v_row, j.queue))[2]), 'hex'));
BEGIN
  IF braid.is_held(v_row, braid.now()) THEN
    PERFORM braid.take_fingerprint(v_identity, v_identity, j.id, v_row.expires_at);
  END IF;
  IF j.unique_until IS NOT NULL AND v_identity IS NOT NULL THEN
    j.unique_names := array_fill(encode(v_identity, 'hex'), '{2}');
  END IF;
  RETURN j;
END $$;

CREATE OR REPLACE FUNCTION braid.retake_fingerprint(j braid.job_record) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
BEGIN
  -- First, to wait for a tidy that has read it.
  UPDATE braid.spent_fingerprints s SET job_ids = array_remove(s.job_ids, j.id) WHERE s.pack = j.id / 100 * 100 AND j.id = ANY (s.job_ids);
  PERFORM braid.disown_fingerprint(j.id);
  PERFORM braid.take_fingerprint(decode(j.unique_names[1], 'hex'), decode(j.unique_names[2], 'hex'), j.id, NULL);
END $$;
