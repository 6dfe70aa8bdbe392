-- What becomes of an attempt that has been decided. Failure, rescue and callbacks share these.

-- Schedules a job, or with a callback's token leaves it waiting for at most that long.
CREATE OR REPLACE FUNCTION braid.defer(j braid.job_record, p_delay interval, p_callback text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.deferred_jobs (id, queue, state, run_at, job, callback)
  VALUES (j.id, j.queue, CASE WHEN p_callback IS NULL THEN 'scheduled' ELSE 'waiting' END, braid.now() + p_delay, j, p_callback);
END $$;

-- The whole characters of an error's first 4096 bytes. It counts on UTF-8, since SQL_ASCII knows no characters.
CREATE OR REPLACE FUNCTION braid.cut_error(p_error text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_bytes bytea := convert_to(p_error, 'UTF8');
  v_size  integer := 4096;
BEGIN
  WHILE get_byte(v_bytes, v_size) & 192 = 128 LOOP
    v_size := v_size - 1;
  END LOOP;
  RETURN convert_from(substr(v_bytes, 1, v_size), 'UTF8');
END $$;

CREATE OR REPLACE FUNCTION braid.storable_error(p_error text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN octet_length(p_error) > 4096 THEN braid.cut_error(p_error) ELSE p_error END;

-- Uses up an attempt. A job keeps its last 50 errors.
-- p_rescued says that its worker never reported, so that the job may be what killed it.
CREATE OR REPLACE FUNCTION braid.charge_attempt(j braid.job_record, p_error text, p_rescued boolean) RETURNS braid.job_record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  j.attempts := j.attempts + 1;
  j.rescues := CASE WHEN p_rescued THEN j.rescues + 1 ELSE 0 END;
  j.errors := CASE WHEN jsonb_array_length(j.errors) >= 50 THEN j.errors - 0 ELSE coalesce(j.errors, '[]') END
              || jsonb_build_object('attempt', j.attempts, 'at', braid.now(), 'error', braid.storable_error(p_error));
  RETURN j;
END $$;

-- One second, doubling up to an hour, less up to a quarter so that failures do not return together.
CREATE OR REPLACE FUNCTION braid.backoff(p_attempts integer) RETURNS interval LANGUAGE sql VOLATILE
RETURN least(2 ^ least(p_attempts - 1, 12), 3600) * (1 - random() / 4) * interval '1 second';

-- Voids a token. One that is locked is being answered, and tidy removes it.
CREATE OR REPLACE FUNCTION braid.void_callback(p_token text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM braid.callbacks WHERE token = (SELECT token FROM braid.callbacks WHERE token = p_token FOR UPDATE SKIP LOCKED);
END;

-- Voids the tokens of attempts that have ended.
CREATE OR REPLACE FUNCTION braid.void_callbacks(p_lanes bigint[], p_firsts bigint[], p_lasts bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.void_callback(c.token)
  FROM unnest(p_lanes, p_firsts, p_lasts) l(lane, first_seq, last_seq),
       LATERAL (SELECT c.token FROM braid.callbacks c
                WHERE c.lane = l.lane AND c.lane_seq BETWEEN l.first_seq AND l.last_seq OFFSET 0) c;
END $$;
