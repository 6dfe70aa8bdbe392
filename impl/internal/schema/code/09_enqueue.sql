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

-- The slot is an argument so that it is read, and the sequences are checked, before an id is taken.
CREATE OR REPLACE FUNCTION braid.new_pack(
  p_slot smallint, p_queue text, p_kind text, p_priority integer, p_shard integer, p_width integer, p_max_attempts integer,
  p_timeout interval, p_metadata jsonb, p_unique_until text,
  p_args bytea, p_arg_ends integer[], p_keys bytea, p_key_ends integer[], p_key_hashes integer[])
RETURNS braid.packs LANGUAGE sql VOLATILE
RETURN ROW(nextval('braid.pack_ids'), braid.lane_id(p_queue, p_priority, p_shard), braid.now(), p_slot, cardinality(p_arg_ends),
           p_priority, p_shard, p_max_attempts, p_width, p_queue, p_kind, p_args, p_arg_ends, p_keys, p_key_ends, p_key_hashes,
           p_timeout, p_metadata, p_unique_until, NULL, NULL, NULL, NULL, NULL)::braid.packs;

-- Clients validate their jobs. This refuses what only the database knows to be wrong, and
-- whatever would take a pack out of its own lane or ids.
CREATE OR REPLACE FUNCTION braid.check_pack(p braid.packs, p_strict boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT (p.size BETWEEN 1 AND 100 AND p.priority BETWEEN 1 AND 4 AND p.shard BETWEEN 0 AND 63) THEN
    RAISE invalid_parameter_value USING MESSAGE = 'a pack''s size, priority or shard is out of range';
  END IF;
  PERFORM braid.check_strict_priority(p.queue, p_strict, p.keys IS NOT NULL, p.priority);
END $$;

-- Keeps a pack out of the ring if it is a duplicate or is for later. Returns the id of the job that
-- exists or of the first that it scheduled, or null if the pack is ready after all.
CREATE OR REPLACE FUNCTION braid.divert(p braid.packs, p_run_at timestamptz, p_fingerprint bytea, p_period interval) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_id bigint := CASE WHEN p_fingerprint IS NULL THEN p.id ELSE braid.take_fingerprint(p_fingerprint, p.id, p_period) END;
BEGIN
  IF v_id <> p.id THEN
    RETURN v_id;
  ELSIF p_run_at > p.enqueued_at THEN
    INSERT INTO braid.deferred_jobs (id, queue, state, run_at, job)
    SELECT p.id + i, p.queue, 'scheduled', p_run_at, braid.unpack(p, i) FROM generate_series(0, p.size - 1) i;
    RETURN v_id;
  END IF;
  RETURN NULL;
END $$;

-- Enqueues one job that has been validated. The shard is null unless the job is ready.
-- Action: Write.  Keeps: NoLoss.
-- Why:    PL/pgSQL prepares each expression anew in every transaction, which is most of what a single
--         job costs. So this and the triggers use few.
CREATE OR REPLACE FUNCTION braid.enqueue_job(
  p_queue text, p_kind text, p_args bytea, p_key bytea, p_key_hash integer, p_rotor integer, p_priority integer,
  p_max_attempts integer, p_timeout interval, p_metadata jsonb, p_run_at timestamptz, p_delay interval,
  p_fingerprint bytea, p_unique_until text, p_period interval,
  OUT id bigint, OUT duplicate boolean, OUT shard smallint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_slot   smallint := braid.current_slot();
  v_width  integer;
  v_strict boolean;
  v_pack   braid.packs;
BEGIN
  SELECT m.enqueue_shards, m.strict INTO v_width, v_strict FROM braid.queue_meta m WHERE m.queue = p_queue;
  shard := coalesce(p_key_hash, p_rotor) % coalesce(v_width, 1);
  IF p_key IS NULL THEN
    v_pack := braid.new_pack(v_slot, p_queue, p_kind, p_priority, shard, NULL, p_max_attempts, p_timeout, p_metadata,
                             p_unique_until, p_args, ARRAY[length(p_args)], NULL, NULL, NULL);
  ELSE
    v_pack := braid.new_pack(v_slot, p_queue, p_kind, p_priority, shard, coalesce(v_width, 1), p_max_attempts, p_timeout, p_metadata,
                             p_unique_until, p_args, ARRAY[length(p_args)], p_key, ARRAY[length(p_key)], ARRAY[p_key_hash]);
  END IF;
  IF p_priority <> 2 OR shard < 0 THEN
    PERFORM braid.check_pack(v_pack, v_strict);
  END IF;
  IF num_nonnulls(p_run_at, p_delay, p_fingerprint) > 0 THEN
    id := braid.divert(v_pack, coalesce(p_run_at, v_pack.enqueued_at + p_delay), p_fingerprint, p_period);
    IF id IS NOT NULL THEN
      duplicate := id <> v_pack.id;
      shard := NULL;
      RETURN;
    END IF;
  END IF;
  INSERT INTO braid.packs SELECT v_pack.* WHERE braid.publish_later(v_pack.lane);
  id := v_pack.id;
  duplicate := false;
END $$;

-- Enqueues packs that a client has validated and routed. The headers describe the packs, and
-- the body is each pack's arguments followed by its keys: two scalars, which any driver can send.
-- p_widths maps queues to the widths they were routed by. If one is stale, nothing is written
-- and the rows name the current widths. Otherwise there is a row for each pack.
-- Action: Write.
CREATE OR REPLACE FUNCTION braid.enqueue_packs(p_headers json, p_body bytea, p_widths json, p_at_commit boolean)
RETURNS TABLE (id bigint, duplicate boolean, ready boolean, stale_queue text, width smallint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  h        record;
  v_pack   braid.packs;
  v_read   integer := 0;
  v_now    timestamptz := braid.now();
  v_slot   smallint := braid.current_slot();
  v_args   integer;
  v_keys   integer;
  v_ready  braid.publications[] := '{}';
BEGIN
  RETURN QUERY
  SELECT NULL::bigint, false, false, w.key, m.width
  FROM json_each_text(p_widths) w,
       LATERAL (SELECT coalesce((SELECT m.enqueue_shards FROM braid.queue_meta m WHERE m.queue = w.key), 1::smallint) AS width OFFSET 0) m
  WHERE m.width <> w.value::smallint;
  IF FOUND THEN
    RETURN;
  END IF;

  FOR h IN SELECT * FROM json_to_recordset(p_headers) AS (
    queue text, kind text, priority smallint, shard smallint, width smallint, max_attempts integer, timeout interval,
    metadata jsonb, arg_ends integer[], key_ends integer[], key_hashes integer[], run_at timestamptz, delay interval,
    fingerprint text, unique_until text, period interval)
  LOOP
    v_args := coalesce(h.arg_ends[cardinality(h.arg_ends)], 0);
    v_keys := h.key_ends[cardinality(h.arg_ends)];
    v_pack := braid.new_pack(v_slot, h.queue, h.kind, h.priority, h.shard, h.width, h.max_attempts, h.timeout, h.metadata, h.unique_until,
                             substr(p_body, v_read + 1, v_args), h.arg_ends, substr(p_body, v_read + v_args + 1, v_keys), h.key_ends, h.key_hashes);
    v_read := v_read + v_args + coalesce(v_keys, 0);
    IF h.priority <> 2 OR h.shard NOT BETWEEN 0 AND 63 OR v_pack.size NOT BETWEEN 1 AND 100 THEN
      PERFORM braid.check_pack(v_pack, (SELECT m.strict FROM braid.queue_meta m WHERE m.queue = h.queue));
    END IF;

    id := CASE WHEN num_nonnulls(h.run_at, h.delay, h.fingerprint) > 0
               THEN braid.divert(v_pack, coalesce(h.run_at, v_now + h.delay), decode(h.fingerprint, 'hex'), h.period) END;
    ready := id IS NULL;
    duplicate := id <> v_pack.id AND NOT ready;
    IF ready THEN
      id := v_pack.id;
      INSERT INTO braid.packs SELECT v_pack.* WHERE CASE WHEN p_at_commit THEN braid.publish_later(v_pack.lane) ELSE true END;
      v_ready := v_ready || braid.publication_of(v_pack);
    END IF;
    RETURN NEXT;
  END LOOP;
  IF NOT p_at_commit THEN
    PERFORM braid.publish(v_ready);
  END IF;
END $$;
