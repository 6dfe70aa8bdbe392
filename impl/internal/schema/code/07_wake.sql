-- Waking idle workers. NOTIFY takes a cluster-wide lock at commit, so it is rationed:
-- 100 a second for a queue and 250 for all. A worker that was woken polls again soon,
-- which finds the jobs whose notification was dropped.

CREATE OR REPLACE FUNCTION braid.channel() RETURNS text LANGUAGE sql STABLE
RETURN 'braid_' || braid.lock_space()::oid::text;

-- A leaky bucket kept in a sequence, which no transaction waits for. Its value is the
-- microsecond at which the bucket is empty. It decides nothing, so it reads the real
-- clock, and a lost update costs only one more NOTIFY.
CREATE OR REPLACE FUNCTION braid.take_wake_token(p_bucket regclass, p_every_us bigint, p_burst integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now_us   bigint := date_part('epoch', clock_timestamp()) * 1e6;
  v_empty_us bigint := greatest(pg_sequence_last_value(p_bucket), v_now_us);
BEGIN
  IF v_empty_us - v_now_us > 2 * p_every_us * p_burst THEN
    v_empty_us := v_now_us; -- the clock was set back
  END IF;
  RETURN CASE WHEN v_empty_us - v_now_us > p_every_us * p_burst THEN false
              ELSE setval(p_bucket, v_empty_us + p_every_us) > 0 END;
END $$;

CREATE OR REPLACE FUNCTION braid.wake(p_queue text, p_queue_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_name   text := 'braid.wake_' || to_hex(p_queue_id);
  v_bucket regclass := to_regclass(v_name);
BEGIN
  IF v_bucket IS NULL THEN
    -- Tried, on a key that no lane has: whoever holds it is creating the same sequences.
    IF pg_try_advisory_xact_lock(braid.lane_lock_key(p_queue_id + 6 * 64)) THEN
      PERFORM braid.create_sequence(v_name), braid.create_sequence(braid.lock_wait_sequence(p_queue_id));
    END IF;
  ELSIF NOT braid.take_wake_token(v_bucket, 10000, 10) THEN
    RETURN;
  END IF;
  -- A transaction that has notified cannot be prepared. An implicit commit has no current query.
  IF coalesce(current_query(), '') !~* 'prepare\s+transaction'
     AND current_setting('braid_tx.notify', true) IS DISTINCT FROM 'off'
     AND braid.take_wake_token('braid.wake_all', 4000, 50) THEN
    PERFORM pg_notify(braid.channel(), 'q' || p_queue);
  END IF;
END $$;
