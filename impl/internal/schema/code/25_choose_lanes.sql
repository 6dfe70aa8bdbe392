-- Whose turn it is among a queue's lanes.

-- A priority, less the aging periods that a head has waited.
CREATE OR REPLACE FUNCTION braid.aged(p_priority integer, p_waited interval, p_aging interval) RETURNS double precision LANGUAGE sql IMMUTABLE
RETURN greatest(1, p_priority - greatest(0, floor(date_part('epoch', p_waited) / date_part('epoch', coalesce(p_aging, '60 seconds')))));

-- Notes where each priority's jobs end in the release lane, when keys have just been freed. No key stops
-- the later jobs of those keys now, so their lanes must wait.
-- Keeps: KeyOrder.  Locks: the caller holds the queue's, exclusively.
CREATE OR REPLACE FUNCTION braid.mark_lines(p_queue_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_ends bigint[];
  g      record;
BEGIN
  FOR g IN
    SELECT (SELECT p.priority FROM braid.packs p WHERE p.slot = r.slot AND p.id = r.pack) AS priority, max(r.last_seq) AS last_seq
    FROM braid.lane_heads h, braid.ranges_between(h.lane, h.head_seq, 1::bigint << 62) r,
         greatest(r.first_seq, h.head_seq) from_seq, braid.ended_between(r.slot, r.lane, from_seq, r.last_seq) e
    WHERE h.lane = p_queue_id AND e.ended <= r.last_seq - from_seq GROUP BY 1
  LOOP
    v_ends[g.priority] := g.last_seq;
  END LOOP;
  UPDATE braid.lanes l SET line_ends = v_ends WHERE l.lane = p_queue_id AND v_ends IS NOT NULL;
END $$;

-- Uses up one turn between a release lane and its queue's other lanes, and says whether it is the release lane's.
-- Locks: that lane's claim lock, tried.
CREATE OR REPLACE FUNCTION braid.take_turn(p_queue_id bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_last bigint;
BEGIN
  IF NOT pg_try_advisory_xact_lock(braid.claim_lock_key(p_queue_id)) THEN
    RETURN false;
  END IF;
  DELETE FROM braid.release_turns t
  WHERE t.ctid = (SELECT n.ctid FROM braid.release_turns n WHERE n.queue_id = p_queue_id ORDER BY n.turn DESC LIMIT 1)
  RETURNING t.turn INTO v_last;
  INSERT INTO braid.release_turns (queue_id, turn) VALUES (p_queue_id, coalesce(v_last, 0) + 1);
  RETURN coalesce(v_last, 0) % 2 = 1;
END $$;

-- Of the lanes that are urgent or have aged as far, those that go before the release lane this time.
-- Why: always first, the release lane would starve them. Always after an old backlog, it would have all of that parked.
CREATE OR REPLACE FUNCTION braid.before_release_lane(
  p_queue_id bigint, p_lanes bigint[], p_aging interval, p_now timestamptz, p_first_round boolean)
RETURNS bigint[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_has_aged boolean;
BEGIN
  SELECT ARRAY(SELECT other FROM unnest(p_lanes) other WHERE (h.head_seq <= l.line_ends[braid.lane_priority(other)]) IS NOT TRUE),
         braid.aged(2, p_now - h.published_at, p_aging) = 1
  INTO p_lanes, v_has_aged
  FROM braid.lanes l LEFT JOIN LATERAL (SELECT * FROM braid.lane_heads h WHERE h.lane = l.lane LIMIT 1) h ON true
  WHERE l.lane = p_queue_id;
  IF p_lanes = '{}' OR braid.lane_priority(p_lanes[1]) = 1 AND v_has_aged IS NOT TRUE THEN
    RETURN p_lanes;
  END IF;
  RETURN CASE WHEN NOT p_first_round THEN '{}' WHEN braid.take_turn(p_queue_id) THEN '{}' ELSE p_lanes END;
END $$;

-- The lanes that have work, in the order that a claim tries them: by aged priority, by the age of their heads, by priority,
-- and by how few turns they have had in this claim. The release lane comes before priority 2. One lane needs no choosing.
-- Keeps: NoStarvation, Drains: it looks at every lane that exists, whatever the width is now.
CREATE OR REPLACE FUNCTION braid.choose_lanes(p_queue_id bigint, p_aging interval, p_now timestamptz, p_turns bigint[]) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_lanes bigint[] := ARRAY(SELECT l.lane FROM braid.lanes l WHERE l.lane BETWEEN p_queue_id AND p_queue_id + 511 LIMIT 2);
  v_ahead bigint[];
BEGIN
  IF cardinality(v_lanes) < 2 THEN
    RETURN v_lanes;
  END IF;
  v_lanes := ARRAY(
    SELECT h.lane FROM braid.lane_heads h WHERE h.lane BETWEEN p_queue_id AND p_queue_id + 511
    ORDER BY CASE h.lane WHEN p_queue_id THEN 1.5 ELSE braid.aged(braid.lane_priority(h.lane), p_now - h.published_at, p_aging) END,
             h.published_at, braid.lane_priority(h.lane), coalesce(cardinality(array_positions(p_turns, h.lane)), 0), h.lane);
  IF array_position(v_lanes, p_queue_id) > 1 THEN
    v_ahead := braid.before_release_lane(
      p_queue_id, v_lanes[:array_position(v_lanes, p_queue_id) - 1], p_aging, p_now, p_first_round => p_turns IS NULL) || p_queue_id;
    RETURN v_ahead || ARRAY(SELECT lane FROM unnest(v_lanes) lane WHERE lane <> ALL (v_ahead));
  END IF;
  RETURN v_lanes;
END $$;
