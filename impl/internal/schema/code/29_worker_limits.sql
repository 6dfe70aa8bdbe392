-- What a producer leaves out of a job comes from the kind of the worker that claims it.
-- A worker declares its kinds before its first claim, since one that dies can say nothing more.

CREATE OR REPLACE FUNCTION braid.declare_limits(p_worker text, p_kinds jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now timestamptz := braid.now();
BEGIN
  PERFORM braid.enter_gate();
  INSERT INTO braid.worker_limits (worker, kinds, seen_at) VALUES (p_worker, p_kinds, v_now)
  ON CONFLICT (worker) DO UPDATE SET seen_at = EXCLUDED.seen_at;
  DELETE FROM braid.worker_limits w WHERE w.worker = ANY (ARRAY(
    SELECT s.worker FROM braid.worker_limits s
    WHERE s.seen_at < v_now - interval '1 hour'
      AND s.worker NOT IN (SELECT DISTINCT c.worker FROM braid.receipts c WHERE c.worker IS NOT NULL)
    FOR UPDATE SKIP LOCKED));
END $$;

-- The limits of a claimed entry's worker for a kind, as options, or null.
CREATE OR REPLACE FUNCTION braid.limits_of(p_lane bigint, p_lane_seq bigint, p_queue text, p_kind text) RETURNS TABLE (limits jsonb)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT (SELECT coalesce(w.kinds -> p_kind -> p_queue, w.kinds -> p_kind -> '')
          FROM braid.receipt_of(p_lane, p_lane_seq) c,
               LATERAL (SELECT w.kinds FROM braid.worker_limits w WHERE w.worker = c.worker OFFSET 0) w);
END;

CREATE OR REPLACE FUNCTION braid.with_limits(j braid.job_record, p_limits jsonb) RETURNS braid.job_record
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF j.default_attempts AND p_limits ? 'max_attempts' THEN
    j.max_attempts := (p_limits -> 'max_attempts')::integer;
    j.default_attempts := NULL;
  END IF;
  j.timeout := coalesce(j.timeout, (p_limits -> 'timeout_us')::bigint * interval '1 microsecond');
  RETURN j;
END $$;
