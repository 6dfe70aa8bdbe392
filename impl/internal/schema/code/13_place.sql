-- The other half of an enqueue: packs that have committed get their places.

-- A lane's last place. A lane comes into being here.
-- Locks: the caller holds what guards the lane's places: the place lock, or for a release lane the queue's.
CREATE OR REPLACE FUNCTION braid.lane_end(p_lane bigint, p_queue text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN coalesce((SELECT e.published_seq FROM braid.lane_ends e WHERE e.lane = p_lane), braid.create_lane(p_lane, p_queue));
END $$;

CREATE OR REPLACE FUNCTION braid.create_lane(p_lane bigint, p_queue text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
  -- The queue's row is a courtesy to people who list queue_meta, and worth no wait.
  BEGIN
    INSERT INTO braid.queue_meta (queue) VALUES (p_queue) ON CONFLICT DO NOTHING;
  EXCEPTION WHEN lock_not_available THEN
    NULL;
  END;
  PERFORM set_config('lock_timeout', '0', true);
  INSERT INTO braid.lanes (lane, queue) VALUES (p_lane, p_queue);
  RETURN 0;
END $$;

-- The transactions that may have drawn a stamp before a snapshot was taken, and were not visible in it.
-- Each had its id by then, so this transaction's is higher, provided that it had none yet.
CREATE OR REPLACE FUNCTION braid.open_xids(p_snapshot pg_snapshot) RETURNS SETOF xid8 LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT x FROM pg_snapshot_xip(p_snapshot) x
  UNION ALL
  SELECT x::text::xid8 FROM generate_series(pg_snapshot_xmax(p_snapshot)::text::bigint, pg_current_xact_id()::text::bigint - 1) x;
END;

-- Moves a group's bookmark back to before its late arrivals, which are too many for one step.
-- The next looks take them as fresh, in order.
-- Action: WindBack.
CREATE OR REPLACE FUNCTION braid.wind_back(p_group bigint, p_bookmark bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.bookmarks (lane_group, number, stamp, server_start, slot, open_xids)
  SELECT p_group, p_bookmark + 1, late.stamp - 1, b.server_start, late.slot, b.open_xids
  FROM braid.bookmarks b,
       LATERAL (SELECT a.stamp, a.slot FROM braid.arrivals a
                WHERE a.xid = ANY (b.open_xids) AND a.lane BETWEEN p_group << 6 AND (p_group << 6) + 63
                ORDER BY a.stamp + 0 LIMIT 1) late
  WHERE b.lane_group = p_group AND b.number = p_bookmark;
END $$;

-- Gives places to about p_most packs of each of a queue's priorities, all shards together. A transaction's
-- packs stay together, at its last stamp. Returns whether there may be more. With nothing to place, it writes nothing.
-- Action: Place.  Keeps: LaneFIFO, KeyOrder, NoLoss.
-- Locks:  the caller holds the gate and the queue's place lock, until commit.
-- Runs:   before its transaction has written anything; see open_xids.
CREATE OR REPLACE FUNCTION braid.place(p_queue_id bigint, p_most integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  g       record;
  v_ends  bigint[];
  v_lasts bigint[];
  v_more  boolean := false;
BEGIN
  IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
    RAISE 'braid: places must be given out before their transaction writes';
  END IF;
  FOR g IN
    SELECT lane_group, pg_current_snapshot() AS snapshot, l.*
    FROM braid.groups_of(p_queue_id) lane_group, LATERAL (
      SELECT min(l.bookmark) AS bookmark, max(greatest(l.stamp, l.passed)) AS stamp, (max(ARRAY[l.stamp, l.slot]))[2] AS slot,
             count(*) FILTER (WHERE l.stamp <= l.passed) AS late, count(*) AS seen, min(l.queue) AS queue,
             array_agg(l.lane) AS lanes, array_agg(l.size) AS sizes, array_agg(l.slot) AS slots, array_agg(l.pack) AS packs,
             array_agg(l.width) AS widths, array_agg(l.bytes) AS bytes, array_agg(l.has_unique) AS uniques,
             array_agg(l.published_at) AS times
      FROM (SELECT l.*, max(l.stamp) OVER tx AS last_stamp, max(l.stamped_at) OVER tx AS published_at
            FROM braid.look(lane_group, p_most) l WINDOW tx AS (PARTITION BY l.xid, l.began_at)
            ORDER BY last_stamp, l.stamp) l) l
    WHERE l.seen > 0
  LOOP
    v_more := v_more OR g.seen >= p_most;
    IF g.late > p_most THEN
      PERFORM braid.wind_back(g.lane_group, g.bookmark);
      CONTINUE;
    END IF;

    v_ends := '{}';
    v_lasts := '{}';
    FOR i IN 1..g.seen LOOP
      CONTINUE WHEN g.lanes[i] IS NULL;
      v_lasts[i] := coalesce(v_ends[g.lanes[i] & 63], braid.lane_end(g.lanes[i], g.queue)) + g.sizes[i];
      v_ends[g.lanes[i] & 63] := v_lasts[i];
    END LOOP;
    WITH placed AS (
      INSERT INTO braid.ranges (lane, first_seq, last_seq, pack, place_order, published_at, bytes, slot, width, has_unique)
      SELECT p.lane, v_lasts[p.i] - p.size + 1, v_lasts[p.i], p.pack, nextval('braid.stamps'), p.published_at, p.bytes, p.slot, p.width, p.has_unique
      FROM unnest(g.lanes, g.sizes, g.slots, g.packs, g.widths, g.bytes, g.uniques, g.times)
             WITH ORDINALITY p(lane, size, slot, pack, width, bytes, has_unique, published_at, i)
      WHERE p.lane IS NOT NULL AND (SELECT braid.current_slot()) IS NOT NULL)
    -- In the slot of its newest arrival, so that the two are pruned together.
    INSERT INTO braid.bookmarks (lane_group, number, stamp, server_start, slot, open_xids)
    VALUES (g.lane_group, g.bookmark + 1, g.stamp, pg_postmaster_start_time(), g.slot, ARRAY(SELECT x FROM braid.open_xids(g.snapshot) x));
  END LOOP;
  RETURN v_more;
END $$;

-- A step of placing for upkeep, which leaves a queue to whoever is placing it already.
CREATE OR REPLACE FUNCTION braid.place_queue(p_queue_id bigint, p_most integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.enter_gate();
  RETURN CASE WHEN braid.try_place_lock(p_queue_id) THEN braid.place(p_queue_id, p_most) ELSE false END;
END $$;

-- A step of placing for a call that needs a queue's jobs to have places.
CREATE OR REPLACE FUNCTION braid.insist_on_places(p_queue_id bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.lock_places(p_queue_id);
  RETURN braid.place(p_queue_id, 1000);
END $$;
