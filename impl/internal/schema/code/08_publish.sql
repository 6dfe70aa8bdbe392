-- Runs as the schema's owner, so that every sequence belongs to one role whoever enqueues first.
CREATE OR REPLACE FUNCTION braid.create_sequence(p_name text) RETURNS regclass
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  EXECUTE format('CREATE SEQUENCE IF NOT EXISTS %s', p_name);
  RETURN p_name::regclass;
END $$;

-- Locks: the caller holds the lane lock, so no one else is creating this lane.
CREATE OR REPLACE FUNCTION braid.create_lane(p_lane bigint, p_queue text) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
  v_sequence regclass;
BEGIN
  -- The queue's row is a courtesy to people who list queue_meta, and worth no wait or conflict.
  IF current_setting('transaction_isolation') <> 'serializable' THEN
    BEGIN
      INSERT INTO braid.queue_meta (queue) VALUES (p_queue) ON CONFLICT DO NOTHING;
    EXCEPTION WHEN lock_not_available OR serialization_failure THEN
      NULL;
    END;
  END IF;
  PERFORM set_config('lock_timeout', '0', true);

  v_sequence := braid.create_sequence(braid.lane_sequence(p_lane));
  IF pg_sequence_last_value(v_sequence) IS NULL THEN
    INSERT INTO braid.lanes (lane, queue) VALUES (p_lane, p_queue) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN -- the lane was copied here without its sequence
      PERFORM setval(v_sequence, e.published_seq) FROM braid.lane_ends e WHERE e.lane = p_lane AND e.published_seq > 0;
    END IF;
  END IF;
  RETURN v_sequence;
END $$;

-- Gives a pack its places and its stamp.
-- Locks: the caller holds the lane lock.
CREATE OR REPLACE FUNCTION braid.place(p braid.publications, p_now timestamptz) RETURNS braid.ranges
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_sequence regclass := coalesce(to_regclass(braid.lane_sequence(p.lane)), braid.create_lane(p.lane, p.queue));
  v_first    bigint := nextval(v_sequence);
BEGIN
  RETURN ROW(p.lane, v_first, CASE WHEN p.size = 1 THEN v_first ELSE setval(v_sequence, v_first + p.size - 1) END,
             p.pack, nextval('braid.stamps'), p_now, p.bytes, p.slot, p.width, p.is_unique)::braid.ranges;
END $$;

-- Gives packs their places, in the order given.
-- Action: Publish.  Keeps: LaneFIFO, KeyOrder, NoDeadlock.
-- Locks:  each lane's lock, in lane order, until commit.
-- Why:    released any sooner, place N+1 could be visible before N.
-- Runs:   last in one of Braid's own transactions.
CREATE OR REPLACE FUNCTION braid.publish(p_packs braid.publications[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_pack   braid.publications;
  v_lanes  bigint[] := '{}';
  v_ranges braid.ranges[] := '{}';
  v_woken  text[] := '{}';
  v_now    timestamptz;
BEGIN
  FOREACH v_pack IN ARRAY p_packs LOOP
    v_lanes := v_lanes || v_pack.lane;
    IF v_pack.queue <> ALL (v_woken) THEN
      v_woken := v_woken || v_pack.queue;
      PERFORM braid.wake(v_pack.queue, braid.lane_queue(v_pack.lane));
    END IF;
  END LOOP;
  PERFORM braid.lock_lanes(v_lanes);
  v_now := braid.now();
  FOREACH v_pack IN ARRAY p_packs LOOP
    v_ranges := v_ranges || braid.place(v_pack, v_now);
  END LOOP;
  INSERT INTO braid.ranges SELECT * FROM unnest(v_ranges);
END $$;

CREATE OR REPLACE FUNCTION braid.publication_of(p braid.packs) RETURNS braid.publications LANGUAGE sql IMMUTABLE
RETURN ROW(p.id, p.lane, octet_length(p.args), p.slot, p.size, p.width,
           p.unique_until IS NOT DISTINCT FROM 'claimed', p.queue)::braid.publications;

-- In a caller's transaction, publishing waits for the commit, and there for the caller's own
-- deferred checks, which may wait for rows. Triggers fire in the order they were queued, so
-- the first trigger only queues the second behind all of those.
-- The lanes are kept in a setting because reading a table would set SERIALIZABLE producers
-- against each other.
CREATE OR REPLACE FUNCTION braid.pending_lanes_setting() RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'braid_tx.lanes_' || braid.lock_space()::oid::text;

-- Arms the trigger for the pack that is being inserted, and returns true. The lane is noted now, not
-- by the trigger: SET CONSTRAINTS ALL IMMEDIATE publishes each pack as its trigger fires, and the
-- first must know every lane to lock them in order.
CREATE OR REPLACE FUNCTION braid.publish_later(p_lane bigint) RETURNS boolean LANGUAGE sql VOLATILE
RETURN set_config('braid_tx.at_commit', 'on', true) = 'on' AND set_config(braid.pending_lanes_setting(),
         replace(coalesce(current_setting(braid.pending_lanes_setting(), true), ''), ',' || p_lane::text || ' ', '')
           || (',' || p_lane::text || ' '), true) <> '';

CREATE OR REPLACE FUNCTION braid.queue_publication() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.publications SELECT (braid.publication_of(NEW)).*;
  RETURN NULL;
END $$;

-- Action: Publish, for a caller's transaction, at any isolation level. The first pack locks all of its lanes.
CREATE OR REPLACE FUNCTION braid.publish_at_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.wake(NEW.queue, braid.lane_queue(NEW.lane)),
          braid.publish_later(NEW.lane), -- again, since a RESET ALL would have left the lane unlocked
          braid.lock_lanes(string_to_array(substr(current_setting(braid.pending_lanes_setting()), 2), ',')::bigint[]),
          set_config(braid.pending_lanes_setting(), '', true);
  INSERT INTO braid.ranges SELECT * FROM braid.place(NEW, braid.now());
  RETURN NULL;
END $$;

-- Enqueue asks for the trigger by a setting, so that packs which are restored or replicated,
-- and bring their ranges with them, are not published again.
DROP TRIGGER IF EXISTS queue_publication ON braid.packs;
CREATE CONSTRAINT TRIGGER queue_publication AFTER INSERT ON braid.packs
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (current_setting('braid_tx.at_commit', true) = 'on')
EXECUTE FUNCTION braid.queue_publication();

DROP TRIGGER IF EXISTS publish_at_commit ON braid.publications;
CREATE CONSTRAINT TRIGGER publish_at_commit AFTER INSERT ON braid.publications
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION braid.publish_at_commit();

-- Or session_replication_role = replica would turn them off, and lose jobs silently.
ALTER TABLE braid.packs ENABLE ALWAYS TRIGGER queue_publication;
ALTER TABLE braid.publications ENABLE ALWAYS TRIGGER publish_at_commit;

-- Puts jobs back in a lane, in the order given, each as a pack of one. The route is
--   'width'    by the queue's current width: the job fell due, or was moved or redriven;
--   'shard'    to the shard it came from: it was rescued;
--   'release'  through its queue's release lane: its key came free.
CREATE OR REPLACE FUNCTION braid.reenter(p_jobs braid.job_record[], p_route text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_slot  smallint;
  v_rotor integer := braid.any_rotor();
  v_packs braid.publications[];
BEGIN
  IF coalesce(cardinality(p_jobs), 0) = 0 THEN
    RETURN;
  END IF;
  v_slot := braid.current_slot();
  WITH stored AS (
    INSERT INTO braid.packs AS p (
      id, lane, enqueued_at, slot, size, priority, shard, max_attempts, width, queue, kind, args, arg_ends,
      keys, key_ends, key_hashes, timeout, metadata, unique_until, job_id, attempts, rescues, errors, resumed)
    SELECT nextval('braid.pack_ids'),
           CASE p_route WHEN 'release' THEN braid.queue_id(j.queue) ELSE braid.lane_id(j.queue, j.priority, s.shard) END,
           j.enqueued_at, v_slot, 1, j.priority, s.shard, j.max_attempts,
           CASE WHEN j.key IS NOT NULL THEN w.width END, j.queue, j.kind, j.args, ARRAY[length(j.args)],
           j.key, CASE WHEN j.key IS NOT NULL THEN ARRAY[length(j.key)] END,
           CASE WHEN j.key IS NOT NULL THEN ARRAY[j.key_hash] END,
           j.timeout, j.metadata, j.unique_until, j.id, j.attempts, j.rescues, j.errors, j.resumed
    FROM unnest(p_jobs) j,
         LATERAL (SELECT CASE p_route WHEN 'width' THEN
                    coalesce((SELECT m.enqueue_shards FROM braid.queue_meta m WHERE m.queue = j.queue), 1)
                  END AS width OFFSET 0) w,
         LATERAL (SELECT coalesce(coalesce(j.key_hash, v_rotor) % w.width, j.shard) AS shard) s
    RETURNING p.id, braid.publication_of(p) AS publication)
  SELECT array_agg(publication ORDER BY id) INTO v_packs FROM stored;
  PERFORM braid.publish(v_packs);
END $$;
