-- Waking idle workers. NOTIFY takes a cluster-wide lock at commit, so it is rationed:
-- 100 a second for a queue and 250 for all. A worker that was woken polls again soon,
-- which finds the jobs whose notification was dropped.
--
-- A ration is a leaky bucket kept in a sequence, which no transaction waits for. Its value is the
-- microsecond at which the bucket is empty, plus the tag of the queue that last drew on it: queues
-- share sixteen buckets, and one that finds another's tag finds the bucket empty. A ration decides
-- nothing, so it reads the real clock, and a lost update costs only one more NOTIFY.

CREATE OR REPLACE FUNCTION braid.channel() RETURNS text LANGUAGE sql STABLE
RETURN 'braid_' || braid.lock_space()::oid::text;

-- Labelled immutable, so that the names are looked up once for a plan.
CREATE OR REPLACE FUNCTION braid.wake_buckets() RETURNS regclass[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN ARRAY(SELECT ('braid.wake_ration_' || n::text)::regclass FROM generate_series(0, 15) n);
END $$;

-- These two take any lane of the queue.
CREATE OR REPLACE FUNCTION braid.wake_bucket(p_lane bigint) RETURNS regclass LANGUAGE sql STABLE
RETURN (braid.wake_buckets())[((p_lane >> 9) & 15::bigint)::integer + 1];

CREATE OR REPLACE FUNCTION braid.wake_tag(p_lane bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN p_lane & (-1::bigint << 52);

-- How many microseconds a bucket holds. Far more than its burst means another's tag, or a clock that was set back.
CREATE OR REPLACE FUNCTION braid.wake_debt(p_bucket regclass, p_tag bigint) RETURNS bigint LANGUAGE sql VOLATILE
RETURN pg_sequence_last_value(p_bucket) - p_tag - (date_part('epoch', clock_timestamp()) * 1e6)::bigint;

CREATE OR REPLACE FUNCTION braid.take_wake_token(p_bucket regclass, p_tag bigint, p_every_us bigint, p_burst integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_debt_us bigint := greatest(braid.wake_debt(p_bucket, p_tag), 0);
BEGIN
  RETURN CASE WHEN v_debt_us / (p_every_us * p_burst) = 1 THEN false
              ELSE setval(p_bucket, p_tag + (date_part('epoch', clock_timestamp()) * 1e6)::bigint + p_every_us
                                    + CASE WHEN v_debt_us < p_every_us * p_burst THEN v_debt_us ELSE 0 END) > 0 END;
END $$;

-- What wake would find first, as one expression: most commits of a busy queue stop here.
CREATE OR REPLACE FUNCTION braid.may_wake(p_lane bigint) RETURNS boolean LANGUAGE sql VOLATILE
RETURN braid.wake_debt(braid.wake_bucket(p_lane), braid.wake_tag(p_lane)) / (10000 * 10) IS DISTINCT FROM 1;

CREATE OR REPLACE FUNCTION braid.wake(p_queue text, p_queue_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- A transaction that has notified cannot be prepared. An implicit commit has no current query.
  IF current_setting('braid_tx.woken', true) = braid.lock_key(p_queue_id)::text OR current_setting('braid_tx.notify', true) = 'off'
     OR current_query() ~* 'prepare\s+transaction' THEN
    RETURN;
  END IF;
  -- A full queue of notifications would fail the commit.
  IF braid.take_wake_token(braid.wake_bucket(p_queue_id), braid.wake_tag(p_queue_id), 10000, 10)
     AND braid.take_wake_token('braid.wake_all', 0, 4000, 50) AND pg_notification_queue_usage() < 0.5 THEN
    PERFORM pg_notify(braid.channel(), 'q' || p_queue), set_config('braid_tx.woken', braid.lock_key(p_queue_id)::text, true);
  END IF;
END $$;
