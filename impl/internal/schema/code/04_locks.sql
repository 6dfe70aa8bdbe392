-- Braid's advisory locks, in the order that every transaction takes them.
-- Keeps: NoDeadlock.  All are held until the transaction ends.
--
--   maintenance  (lock_space, 1)
--   gate         (lock_space, 2)
--   queue        queue_lock_key(queue id)
--   claim lock   claim_lock_key(lane)      only ever tried
--   lane lock    lane_lock_key(lane)
--
-- Two more stand alone: (lock_space, 3) keeps two processes from surveying a slot
-- at once and is only tried; (lock_space, 4) is held for the length of a sequence repair.

-- Keeps two schemas of one database out of each other's locks.
CREATE OR REPLACE FUNCTION braid.lock_space() RETURNS integer LANGUAGE sql IMMUTABLE
RETURN 'braid.lanes'::regclass::oid::integer;

CREATE OR REPLACE FUNCTION braid.lane_lock_key(p_lane bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN p_lane # (abs(braid.lock_space()::bigint) << 9);

CREATE OR REPLACE FUNCTION braid.claim_lock_key(p_lane bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN ~braid.lane_lock_key(p_lane);

-- No lane has priority 7.
CREATE OR REPLACE FUNCTION braid.queue_lock_key(p_queue_id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN braid.lane_lock_key(p_queue_id + 7 * 64);

CREATE OR REPLACE FUNCTION braid.lock_maintenance() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(braid.lock_space(), 1);

CREATE OR REPLACE FUNCTION braid.enter_gate() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock_shared(braid.lock_space(), 2);

CREATE OR REPLACE FUNCTION braid.lock_queue(p_queue_id bigint) RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(braid.queue_lock_key(p_queue_id));

-- A sequence that adds up the microseconds which a queue's producers have waited for lane locks.
-- Two lanes can lose each other's update, so it may read a little low.
CREATE OR REPLACE FUNCTION braid.lock_wait_sequence(p_queue_id bigint) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'braid.waited_' || to_hex(p_queue_id);

CREATE OR REPLACE FUNCTION braid.lock_lanes(p_lanes bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_lane   bigint;
  v_since  timestamptz;
  v_waited regclass;
BEGIN
  IF cardinality(p_lanes) > 1 THEN
    p_lanes := ARRAY(SELECT DISTINCT lane FROM unnest(p_lanes) lane ORDER BY lane);
  END IF;
  FOREACH v_lane IN ARRAY p_lanes LOOP
    CONTINUE WHEN pg_try_advisory_xact_lock(braid.lane_lock_key(v_lane));
    v_waited := to_regclass(braid.lock_wait_sequence(braid.lane_queue(v_lane)));
    v_since := clock_timestamp();
    PERFORM pg_advisory_xact_lock(braid.lane_lock_key(v_lane)),
            setval(v_waited, coalesce(pg_sequence_last_value(v_waited), 1)
                             + greatest(date_part('epoch', clock_timestamp() - v_since) * 1e6, 0)::bigint);
  END LOOP;
END $$;

-- Opens each of Braid's own transactions. Slots fill and empty faster than statistics
-- can follow, so plans are pinned to index probes; the caller's context bounds the time,
-- not the host's settings. A client that stops reading its results is cut off, since it
-- would hold its locks.
CREATE OR REPLACE FUNCTION braid.open_step() RETURNS text LANGUAGE sql
RETURN set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
    || set_config('enable_hashjoin', 'off', true) || set_config('enable_mergejoin', 'off', true)
    || set_config('jit', 'off', true) || set_config('plan_cache_mode', 'force_generic_plan', true)
    || set_config('statement_timeout', '0', true) || set_config('lock_timeout', '0', true)
    || set_config('tcp_user_timeout', '10s', true) || set_config('idle_in_transaction_session_timeout', '10s', true);
