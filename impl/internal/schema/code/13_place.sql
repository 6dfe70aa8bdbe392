-- The other half of an enqueue: packs that have committed get their places.

-- A lane's last place. A lane comes into being here.
-- Locks: the caller holds what guards the lane's places: the place lock, or for a release lane the queue's.
CREATE OR REPLACE FUNCTION braid.lane_end(p_lane bigint, p_queue text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_end bigint;
BEGIN
  SELECT e.published_seq INTO v_end FROM braid.lane_ends e WHERE e.lane = p_lane;
  RETURN coalesce(v_end, braid.create_lane(p_lane, p_queue));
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
CREATE OR REPLACE FUNCTION braid.open_xids(p_snapshot pg_snapshot) RETURNS xid8[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF pg_snapshot_xmin(p_snapshot) = pg_current_xact_id() THEN
    RETURN '{}';
  END IF;
  RETURN ARRAY(SELECT pg_snapshot_xip(p_snapshot) UNION ALL
               SELECT generate_series(pg_snapshot_xmax(p_snapshot)::text::bigint, pg_current_xact_id()::text::bigint - 1)::text::xid8);
END $$;

-- Gives places to about p_most packs of each of a queue's priorities, all shards together.
-- Returns whether there may be more. With nothing to place, it writes nothing.
-- Action: Place.  Keeps: LaneFIFO, KeyOrder, NoLoss.
-- Locks:  the caller holds the gate and the queue's place lock, until commit.
-- Runs:   before its transaction has written anything; see open_xids.
CREATE OR REPLACE FUNCTION braid.place(p_queue_id bigint, p_most integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_look   record := braid.look_for_arrivals(p_queue_id, p_most);
  v_ends   bigint[];
  v_ranges braid.ranges[];
  r        braid.ranges;
  b        braid.bookmarks;
  p        record;
BEGIN
  IF v_look.bookmarks IS NULL THEN
    RETURN false;
  ELSIF pg_current_xact_id_if_assigned() IS NOT NULL THEN
    RAISE 'braid: places must be given out before their transaction writes';
  END IF;
  r.slot := braid.current_slot(); -- for its check of the sequences

  FOR p IN
    SELECT (a.arrival).stamped_at, s.* FROM (SELECT unnest(v_look.arrivals) AS arrival) a,
           LATERAL (SELECT * FROM braid.pack_shapes s WHERE s.slot = (a.arrival).slot AND s.pack = (a.arrival).pack OFFSET 0) s
    WHERE NOT EXISTS (SELECT FROM braid.ranges g WHERE g.slot = s.slot AND g.pack = s.pack OFFSET 0)
  LOOP
    r.lane := p.lane;
    r.first_seq := coalesce(v_ends[p.lane & 511], braid.lane_end(p.lane, p.queue)) + 1;
    r.last_seq := r.first_seq + p.size - 1;
    v_ends[p.lane & 511] := r.last_seq;
    r.pack := p.pack;
    r.place_order := nextval('braid.stamps');
    r.published_at := p.stamped_at;
    r.bytes := p.bytes;
    r.slot := p.slot;
    r.width := p.width;
    r.has_unique := p.has_unique;
    v_ranges := v_ranges || r;
  END LOOP;
  INSERT INTO braid.ranges SELECT * FROM unnest(v_ranges);

  FOREACH b IN ARRAY v_look.bookmarks LOOP
    INSERT INTO braid.bookmarks (lane_group, number, stamp, server_start, slot, open_xids)
    VALUES (b.lane_group, b.number, b.stamp, coalesce(b.server_start, pg_postmaster_start_time()), b.slot,
            coalesce(b.open_xids, braid.open_xids(v_look.snapshot)));
  END LOOP;
  RETURN v_look.more IS TRUE;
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
