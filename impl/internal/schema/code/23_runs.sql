-- Runs: the next places of a lane that one receipt can cover.

-- The place order before which a lane's entries routed by p_width may be claimed, or null for no limit:
-- that of the oldest live, unclaimed keyed entry that another width sent to a shard with keys in common.
-- Keeps: KeyOrder.  All shards are placed together, so a pack that has no place comes after all of these.
CREATE OR REPLACE FUNCTION braid.width_barrier(p_lane bigint, p_width smallint) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_group   bigint := braid.lane_group(p_lane);
  v_other   integer := 0;
  v_barrier bigint;
BEGIN
  LOOP
    SELECT r.width INTO v_other FROM braid.ranges r
    WHERE r.lane >> 6 = v_group AND r.width > v_other ORDER BY r.width LIMIT 1;
    EXIT WHEN NOT FOUND;
    CONTINUE WHEN v_other = p_width;

    SELECT least(v_barrier, min(oldest.place_order)) INTO v_barrier
    FROM generate_series(braid.lane_shard(p_lane) % gcd(p_width, v_other), v_other - 1, gcd(p_width, v_other)) shard,
         LATERAL (SELECT c.claimed_seq FROM braid.lane_cursors c WHERE c.lane = (v_group << 6) + shard LIMIT 1) c,
         LATERAL (SELECT r.place_order
                  FROM (SELECT * FROM braid.ranges r
                        WHERE r.lane >> 6 = v_group AND r.width = v_other AND r.lane & 63 = shard
                          AND r.last_seq > c.claimed_seq ORDER BY r.last_seq OFFSET 0) r
                  WHERE EXISTS (SELECT FROM braid.open_entries(r.lane, greatest(r.first_seq, c.claimed_seq + 1), r.last_seq) e
                                WHERE e.key IS NOT NULL OFFSET 0)
                  ORDER BY r.last_seq LIMIT 1) oldest
    WHERE shard <> braid.lane_shard(p_lane);
  END LOOP;
  RETURN v_barrier;
END $$;

-- Moves a lane's cursor past the ended entries at its head, so that a head is always live.
-- Locks: the caller holds the lane's claim lock, or the queue's lock exclusively.
CREATE OR REPLACE FUNCTION braid.step_over_ended(p_lane bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_cursor bigint := (SELECT c.claimed_seq FROM braid.lane_cursors c WHERE c.lane = p_lane);
  v_now    timestamptz := braid.now();
  v_first  bigint;
  v_last   bigint;
  r        record;
BEGIN
  FOR r IN SELECT * FROM braid.ranges g WHERE g.lane = p_lane AND g.last_seq > v_cursor ORDER BY g.last_seq LOOP
    v_first := greatest(r.first_seq, v_cursor + 1);
    v_last := coalesce((SELECT min(e.lane_seq) - 1 FROM braid.open_entries(p_lane, v_first, r.last_seq) e), r.last_seq);
    IF v_last >= v_first THEN
      INSERT INTO braid.receipts (lane, first_seq, last_seq, claimed_at, expires_at, size, slot, has_ties)
      VALUES (p_lane, v_first, v_last, v_now, v_now, v_last - v_first + 1, r.slot, false);
    END IF;
    EXIT WHEN v_last < r.last_seq;
  END LOOP;
END $$;

-- At most p_want entries, all in one slot. p_alone says that the lane's group has no other, and so no barrier.
-- stop says why there are no more: 'empty', 'held' by the barrier, or null if there may be.
-- Stable, to read the ranges in the snapshot in which its caller read the cursor.
CREATE OR REPLACE FUNCTION braid.next_run(
  p_lane bigint, p_cursor bigint, p_want integer, p_max_bytes integer, p_alone boolean,
  OUT slot smallint, OUT first_seq bigint, OUT last_seq bigint, OUT size integer, OUT bytes integer,
  OUT has_unique boolean, OUT stop text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  r         record;
  v_width   smallint;
  v_barrier bigint;
  v_from    bigint;
  v_held    bigint;
BEGIN
  size := 0;
  bytes := 0;
  FOR r IN SELECT * FROM braid.ranges g WHERE g.lane = p_lane AND g.last_seq > p_cursor ORDER BY g.last_seq LIMIT p_want LOOP
    IF r.slot <> slot THEN
      RETURN;
    END IF;
    v_from := greatest(r.first_seq, p_cursor + 1);
    IF r.width IS NOT NULL AND NOT p_alone THEN
      IF r.width IS DISTINCT FROM v_width THEN
        v_width := r.width;
        v_barrier := braid.width_barrier(p_lane, v_width);
      END IF;
      IF r.place_order > v_barrier THEN
        v_held := (SELECT min(e.lane_seq) FROM braid.open_entries(p_lane, v_from, r.last_seq) e WHERE e.key IS NOT NULL);
        IF v_held = v_from THEN
          stop := 'held';
          RETURN;
        END IF;
      END IF;
    END IF;
    slot := r.slot;
    first_seq := coalesce(first_seq, v_from);
    last_seq := least(r.last_seq, v_from + p_want - size - 1, v_held - 1);
    size := size + last_seq - v_from + 1;
    bytes := bytes + r.bytes;
    has_unique := has_unique IS TRUE OR r.has_unique;
    IF size = p_want OR bytes >= p_max_bytes OR v_held IS NOT NULL THEN
      RETURN;
    END IF;
  END LOOP;
  stop := 'empty';
END $$;
