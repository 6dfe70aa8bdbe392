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
    v_last := CASE WHEN (SELECT e.ended FROM braid.ended_between(r.slot, p_lane, v_first, r.last_seq) e) > r.last_seq - v_first THEN r.last_seq
                   ELSE coalesce((SELECT min(e.lane_seq) - 1 FROM braid.open_entries(p_lane, v_first, r.last_seq) e), r.last_seq) END;
    IF v_last >= v_first THEN
      INSERT INTO braid.receipts (lane, first_seq, last_seq, claimed_at, expires_at, size, slot, has_ties)
      VALUES (p_lane, v_first, v_last, v_now, v_now, v_last - v_first + 1, r.slot, false);
    END IF;
    EXIT WHEN v_last < r.last_seq;
  END LOOP;
END $$;

-- The settings that decide what a claim may take, and under which lock.
CREATE OR REPLACE FUNCTION braid.claim_mode(m braid.queue_meta) RETURNS double precision[] LANGUAGE sql IMMUTABLE
RETURN ARRAY[(m.paused IS TRUE)::integer, (m.strict IS TRUE)::integer, (m.rate_limit IS NOT NULL)::integer, (m.move_on IS TRUE)::integer,
             (m.fair IS TRUE)::integer, m.max_running, m.max_running_per_key, m.key_rate_limit, m.key_rate_burst];

-- The row type of a run. Of its size entries the worker does not get passed, of which packed were parked as whole packs.
-- some_ended says that entries past the lane's cursor have ended. stop says why the run is no longer: the lane is
-- 'empty', or 'held' by the barrier, or the queue's claim_mode has 'changed'; it is null if there may be more.
CREATE OR REPLACE VIEW braid.run AS
SELECT r.slot, r.first_seq, r.last_seq, ARRAY[r] AS ranges, 0 AS size, 0 AS passed, 0 AS packed, r.bytes, r.has_unique,
       false AS some_ended, NULL::text AS stop
FROM braid.ranges r WHERE false;

-- At most p_want entries after a lane's cursor, all in one slot.
-- Action: NextRun.
-- Locks: the caller holds the lane's claim lock.
-- Why:   its one snapshot is taken after that lock; an older one would hand out the last claimer's entries again.
--        The settings are read in it too, so that a setting binds every job that was enqueued after it.
CREATE OR REPLACE FUNCTION braid.next_run(p_lane bigint, p_mode double precision[], p_want integer, p_max_bytes integer) RETURNS braid.run
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  run       braid.run;
  r         braid.ranges;
  v_ranges  braid.ranges[]; -- appending to a field of run would copy it each time
  v_cursor  bigint;
  v_mode    double precision[];
  v_shards  boolean;
  v_width   smallint;
  v_barrier bigint;
  v_from    bigint;
  v_held    bigint;
BEGIN
  SELECT c.claimed_seq, 0, 0, 0, 0, false, EXISTS (SELECT FROM braid.outcomes o WHERE o.lane = p_lane AND o.lane_seq > c.claimed_seq),
         EXISTS (SELECT FROM braid.lanes l WHERE l.lane > p_lane & -64::bigint AND l.lane <= p_lane | 63::bigint),
         (SELECT braid.claim_mode(m) FROM braid.queue_meta m WHERE m.queue = c.queue)
  INTO v_cursor, run.size, run.passed, run.packed, run.bytes, run.has_unique, run.some_ended, v_shards, v_mode
  FROM braid.lane_cursors c WHERE c.lane = p_lane;
  IF coalesce(v_mode, braid.claim_mode(NULL)) <> p_mode THEN
    run.stop := 'changed';
    RETURN run;
  END IF;

  run.stop := 'empty';
  FOR r IN SELECT * FROM braid.ranges g WHERE g.lane = p_lane AND g.last_seq > v_cursor ORDER BY g.last_seq LIMIT p_want LOOP
    IF r.slot <> run.slot THEN
      run.stop := NULL;
      EXIT;
    END IF;
    v_from := greatest(r.first_seq, v_cursor + 1);
    IF v_shards AND r.width IS NOT NULL THEN
      IF r.width IS DISTINCT FROM v_width THEN
        v_width := r.width;
        v_barrier := braid.width_barrier(p_lane, v_width);
      END IF;
      IF r.place_order > v_barrier THEN
        v_held := (SELECT min(e.lane_seq) FROM braid.open_entries(p_lane, v_from, r.last_seq) e WHERE e.key IS NOT NULL);
        IF v_held = v_from THEN
          run.stop := 'held';
          EXIT;
        END IF;
      END IF;
    END IF;
    run.slot := r.slot;
    v_ranges := v_ranges || r;
    run.first_seq := coalesce(run.first_seq, v_from);
    run.last_seq := least(r.last_seq, v_from + p_want - run.size - 1, v_held - 1);
    run.size := run.size + run.last_seq - v_from + 1;
    run.bytes := run.bytes + r.bytes;
    run.has_unique := run.has_unique OR r.has_unique;
    IF run.size = p_want OR run.bytes >= p_max_bytes OR v_held IS NOT NULL THEN
      run.stop := NULL;
      EXIT;
    END IF;
  END LOOP;
  run.ranges := v_ranges;
  RETURN run;
END $$;
