-- The stamp before which a lane's entries routed by p_width may be claimed, or null for no limit:
-- that of the oldest live, unclaimed entry that another width sent to a shard with keys in common.
-- Keeps: KeyOrder.
CREATE OR REPLACE FUNCTION braid.width_barrier(p_lane bigint, p_width smallint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_group   bigint := p_lane >> 6;
  v_other   integer := 0;
  v_barrier bigint;
BEGIN
  LOOP
    SELECT r.width INTO v_other FROM braid.ranges r
    WHERE r.lane >> 6 = v_group AND r.width > v_other ORDER BY r.width LIMIT 1;
    EXIT WHEN NOT FOUND;
    CONTINUE WHEN v_other = p_width;

    SELECT least(v_barrier, min(oldest.stamp)) INTO v_barrier
    FROM generate_series(braid.lane_shard(p_lane) % gcd(p_width, v_other), v_other - 1, gcd(p_width, v_other)) shard,
         LATERAL (SELECT c.claimed_seq FROM braid.lane_cursors c WHERE c.lane = (v_group << 6) + shard LIMIT 1) c,
         LATERAL (SELECT r.stamp
                  FROM (SELECT * FROM braid.ranges r
                        WHERE r.lane >> 6 = v_group AND r.width = v_other AND r.lane & 63 = shard
                          AND r.last_seq > c.claimed_seq ORDER BY r.last_seq OFFSET 0) r,
                       braid.ended_between(r.slot, r.lane, greatest(r.first_seq, c.claimed_seq + 1), r.last_seq) e
                  WHERE e.ended <= r.last_seq - greatest(r.first_seq, c.claimed_seq + 1)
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
      INSERT INTO braid.receipts VALUES (p_lane, v_first, v_last, v_now, v_now, NULL, v_last - v_first + 1, r.slot, NULL);
    END IF;
    EXIT WHEN v_last < r.last_seq;
  END LOOP;
END $$;

-- The next places of a lane that one receipt can cover: at most p_want entries, all in one slot.
-- stop says why there are no more: 'empty', 'held' by the barrier, or null if there may be.
CREATE OR REPLACE FUNCTION braid.next_run(
  p_lane bigint, p_cursor bigint, p_want integer, p_max_bytes integer,
  OUT slot smallint, OUT first_seq bigint, OUT last_seq bigint, OUT size integer, OUT bytes integer,
  OUT has_unique boolean, OUT stop text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  r         record;
  v_width   smallint;
  v_barrier bigint;
  v_from    bigint;
BEGIN
  size := 0;
  bytes := 0;
  has_unique := false;
  FOR r IN SELECT * FROM braid.ranges g WHERE g.lane = p_lane AND g.last_seq > p_cursor ORDER BY g.last_seq LIMIT p_want LOOP
    IF r.slot <> slot THEN
      RETURN;
    END IF;
    IF r.width IS NOT NULL THEN
      IF r.width IS DISTINCT FROM v_width THEN
        v_width := r.width;
        v_barrier := braid.width_barrier(p_lane, v_width);
      END IF;
      IF r.stamp > v_barrier THEN
        stop := 'held';
        RETURN;
      END IF;
    END IF;
    v_from := greatest(r.first_seq, p_cursor + 1);
    slot := r.slot;
    first_seq := coalesce(first_seq, v_from);
    last_seq := least(r.last_seq, v_from + p_want - size - 1);
    size := size + last_seq - v_from + 1;
    bytes := bytes + r.bytes;
    has_unique := has_unique OR r.is_unique;
    IF size = p_want OR bytes >= p_max_bytes THEN
      RETURN;
    END IF;
  END LOOP;
  stop := 'empty';
END $$;

-- Gives up the fingerprints of jobs that are unique until claimed. A fingerprint that is locked
-- has just turned a duplicate away, in a transaction that this run could not see into; that job
-- is snoozed for a moment instead. Returns how many were.
CREATE OR REPLACE FUNCTION braid.start_unique(p_lane bigint, p_first bigint, p_last bigint) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  e         record;
  v_snoozed integer := 0;
BEGIN
  FOR e IN SELECT * FROM braid.open_entries(p_lane, p_first, p_last) o WHERE o.unique_until = 'claimed' LOOP
    DELETE FROM braid.fingerprints f
    WHERE f.fingerprint = (SELECT g.fingerprint FROM braid.fingerprints g WHERE g.job_id = e.job_id FOR UPDATE SKIP LOCKED);
    IF NOT FOUND AND EXISTS (SELECT FROM braid.fingerprints f WHERE f.job_id = e.job_id) THEN
      INSERT INTO braid.outcomes VALUES (p_lane, e.lane_seq, braid.now(), 'snoozed', e.slot);
      PERFORM braid.defer(e.job, '100 milliseconds', NULL);
      v_snoozed := v_snoozed + 1;
    END IF;
  END LOOP;
  RETURN v_snoozed;
END $$;

-- Claims one run of a lane. It looks p_ahead entries further than it wants, to park a stuck key's
-- followers in bulk. Of the run's entries, the worker gets taken, and packed were parked as whole packs.
-- Action: Claim.  Keeps: LaneFIFO.
-- Locks:  the caller holds the lane's claim lock.
-- Why:    the cursor is read in a statement that starts after that lock was taken; an older
--         snapshot would hand out the last claimer's entries again.
CREATE OR REPLACE FUNCTION braid.claim_run(
  p_lane bigint, p_want integer, p_ahead integer, p_max_bytes integer, p_strict boolean,
  p_lease interval, p_worker text, p_token bigint,
  OUT slot smallint, OUT first_seq bigint, OUT last_seq bigint, OUT size integer, OUT taken integer,
  OUT packed integer, OUT bytes integer, OUT stop text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_cursor     bigint;
  v_some_ended boolean;
  v_run        record;
  v_blocked    integer;
  v_now        timestamptz := braid.now();
BEGIN
  SELECT c.claimed_seq, EXISTS (SELECT FROM braid.outcomes o WHERE o.lane = p_lane AND o.lane_seq > c.claimed_seq)
  INTO v_cursor, v_some_ended FROM braid.lane_cursors c WHERE c.lane = p_lane;

  v_run := braid.next_run(p_lane, v_cursor, p_want + p_ahead, p_max_bytes);
  IF v_run.size > p_want THEN
    v_blocked := braid.count_blocked(p_lane, v_run.first_seq, v_run.last_seq);
    IF v_blocked < v_run.size THEN
      v_run := braid.next_run(p_lane, v_cursor, coalesce(nullif(v_blocked, 0), p_want), p_max_bytes);
    END IF;
  END IF;
  slot := v_run.slot;
  first_seq := v_run.first_seq;
  last_seq := v_run.last_seq;
  size := v_run.size;
  bytes := v_run.bytes;
  stop := v_run.stop;
  taken := size;
  packed := 0;
  IF size = 0 THEN
    RETURN;
  END IF;

  IF v_some_ended THEN
    taken := taken - (SELECT e.ended FROM braid.ended_between(slot, p_lane, first_seq, last_seq) e);
  END IF;
  IF v_blocked > 0 AND taken = size THEN
    packed := braid.park(p_lane, first_seq, last_seq, NULL);
    taken := 0;
  ELSIF p_strict THEN
    taken := taken - braid.admit(p_lane, first_seq, last_seq, taken < size);
  END IF;
  INSERT INTO braid.receipts VALUES (p_lane, first_seq, last_seq, v_now, v_now + p_lease, p_token, size - packed, slot, p_worker);
  IF v_run.has_unique THEN
    taken := taken - braid.start_unique(p_lane, first_seq, last_seq);
  END IF;
  IF v_some_ended THEN
    PERFORM braid.step_over_ended(p_lane);
  END IF;
END $$;

-- How many jobs a rate-limited queue may start now. The burst defaults to a tenth of a second's worth.
CREATE OR REPLACE FUNCTION braid.rate_tokens(m braid.queue_meta, p_now timestamptz) RETURNS double precision LANGUAGE sql STABLE
RETURN least(coalesce(m.rate_burst, ceil(m.rate_limit / 10)),
             (SELECT b.tokens + m.rate_limit * greatest(date_part('epoch', p_now - b.counted_at), 0)
              FROM braid.rate_buckets b WHERE b.queue = m.queue));

CREATE OR REPLACE FUNCTION braid.claim_again(p_again_us bigint) RETURNS braid.claimed_pack LANGUAGE sql IMMUTABLE
RETURN ROW(0, 0, 0, 0, 0, 0, NULL, 0, '', 0, 0, NULL, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NULL, false, false, 0, p_again_us)::braid.claimed_pack;

-- Claims up to p_max jobs of a queue.
-- Keeps: NoStarvation, Drains: it looks at every lane that exists, whatever the width is now.
-- Locks: the gate; the queue's lock; the claim lock of each lane that it takes from.
CREATE OR REPLACE FUNCTION braid.claim(p_queue text, p_max integer, p_lease interval, p_worker text, p_token bigint)
RETURNS SETOF braid.claimed_pack
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue_id  bigint := braid.queue_id(p_queue);
  v_meta      braid.queue_meta;
  v_strict    boolean;
  v_has_keys  boolean;
  v_exclusive boolean;
  v_tokens    double precision;
  v_now       timestamptz;
  v_lane      bigint;
  v_run       record;
  v_taken     integer := 0;
  v_passed    integer := 0;
  v_bytes     integer := 16 * 1024 * 1024;
  v_held      boolean;
  v_before    integer;
  v_ahead     integer;
  v_turns     bigint[] := '{}';
  v_turn_end  integer;
  v_again_us  bigint;
BEGIN
  -- A demoted primary gets no new jobs, so an empty claim there would hide the demotion.
  IF current_setting('transaction_read_only') = 'on' THEN
    RAISE read_only_sql_transaction USING MESSAGE = 'cannot claim on a server that is read-only';
  END IF;
  SELECT * INTO v_meta FROM braid.queue_meta m WHERE m.queue = p_queue;
  IF v_meta.paused THEN
    RETURN;
  END IF;
  v_strict := v_meta."strict" IS TRUE;
  v_exclusive := v_strict OR v_meta.rate_limit IS NOT NULL
                 OR EXISTS (SELECT FROM braid.key_holders h WHERE h.queue_id = v_queue_id);
  PERFORM braid.enter_gate(),
          CASE WHEN v_exclusive THEN braid.lock_queue(v_queue_id)
               ELSE pg_advisory_xact_lock_shared(braid.queue_lock_key(v_queue_id)) END;
  v_now := braid.now();

  IF v_strict THEN
    IF EXISTS (SELECT FROM braid.key_releases r WHERE r.queue_id = v_queue_id) THEN
      PERFORM braid.release_keys(v_queue_id, '{}', '{}');
    END IF;
  ELSE
    -- Looked at again under the lock: a strict claim may have parked jobs meanwhile.
    v_has_keys := EXISTS (SELECT FROM braid.key_holders h WHERE h.queue_id = v_queue_id);
    IF v_has_keys AND v_exclusive AND NOT EXISTS (SELECT FROM braid.queue_meta m WHERE m.queue = p_queue AND m.strict) THEN
      v_has_keys := braid.dissolve_lines(v_queue_id);
    END IF;
    IF v_has_keys THEN
      RETURN NEXT braid.claim_again(0);
      RETURN;
    END IF;
  END IF;
  IF v_meta.rate_limit IS NOT NULL THEN
    v_tokens := braid.rate_tokens(v_meta, v_now);
    p_max := least(p_max, floor(v_tokens));
  END IF;

  <<rounds>>
  WHILE v_taken < p_max LOOP
    v_held := false;
    v_before := v_taken + v_passed;
    FOR v_lane IN
      SELECT h.lane FROM braid.lane_heads h WHERE h.lane BETWEEN v_queue_id AND v_queue_id + 511
      ORDER BY h.lane <> v_queue_id,
               greatest(1, braid.lane_priority(h.lane) - greatest(0, floor(
                 date_part('epoch', v_now - h.published_at) / date_part('epoch', coalesce(v_meta.aging, '60 seconds'))))),
               h.published_at, braid.lane_priority(h.lane), cardinality(array_positions(v_turns, h.lane)), h.lane
    LOOP
      IF NOT pg_try_advisory_xact_lock(braid.claim_lock_key(v_lane)) THEN
        v_again_us := 2000;
        -- What waits in the release lane is older than the rest of its key.
        EXIT rounds WHEN v_lane = v_queue_id;
        CONTINUE;
      END IF;
      v_ahead := 0;
      -- A long stretch of one strict lane repeats its keys, and would be parked while other lanes have free ones.
      -- So lanes take turns, which lengthen while nothing is parked.
      v_turn_end := CASE WHEN v_strict AND v_lane <> v_queue_id
                         THEN least(p_max, v_taken + 256 + CASE v_passed WHEN 0 THEN v_taken * 2 ELSE 0 END) ELSE p_max END;
      LOOP
        v_run := braid.claim_run(v_lane, v_turn_end - v_taken, v_ahead, v_bytes, v_strict,
                                 p_lease, p_worker, p_token);
        IF v_run.taken > 0 THEN
          RETURN QUERY
          SELECT v_lane, r.slot, v_run.last_seq, r.first_seq, greatest(r.first_seq, v_run.first_seq),
                 least(r.last_seq, v_run.last_seq),
                 CASE WHEN v_run.taken < v_run.size THEN ARRAY(
                   SELECT o.lane_seq FROM braid.outcomes o
                   WHERE o.slot = r.slot AND o.lane = v_lane AND o.lane_seq BETWEEN r.first_seq AND r.last_seq
                   ORDER BY o.lane_seq) END,
                 coalesce(p.job_id, p.id), p.kind, p.priority, p.shard, p.args, p.arg_ends, p.keys, p.key_ends,
                 coalesce(p.attempts, 0) + 1, p.max_attempts, coalesce(p.rescues, 0),
                 coalesce(date_part('epoch', p.timeout) * 1e6, 0)::bigint, p.metadata, p.resumed,
                 v_strict AND p.keys IS NOT NULL, p.unique_until IS NOT DISTINCT FROM 'ended',
                 (date_part('epoch', v_now - r.published_at) * 1e6)::bigint, -1::bigint
          FROM braid.ranges_between(v_lane, v_run.first_seq, v_run.last_seq) r,
               LATERAL (SELECT * FROM braid.packs p WHERE p.slot = r.slot AND p.id = r.pack LIMIT 1) p
          ORDER BY r.last_seq;
        END IF;
        v_taken := v_taken + v_run.taken;
        v_passed := v_passed + v_run.size - v_run.taken - v_run.packed;
        v_bytes := v_bytes - v_run.bytes;
        v_ahead := CASE WHEN v_strict AND v_run.taken = 0 THEN least(v_run.size * 4, 2000 + v_run.packed, 10000) ELSE 0 END;
        EXIT rounds WHEN v_taken >= p_max;
        IF v_bytes <= 0 OR v_passed >= 5000 THEN
          v_again_us := 0;
          EXIT rounds;
        END IF;
        EXIT WHEN v_run.stop IS NOT NULL;
        IF v_taken = v_turn_end THEN
          v_turns := v_turns || v_lane;
          CONTINUE rounds;
        END IF;
      END LOOP;
      v_held := v_held OR v_run.stop = 'held';
    END LOOP;
    EXIT WHEN NOT v_held;
    IF v_taken + v_passed = v_before THEN
      v_again_us := 2000;
      EXIT;
    END IF;
  END LOOP;

  IF v_meta.rate_limit IS NOT NULL THEN
    v_tokens := v_tokens - v_taken;
    IF v_taken > 0 THEN
      INSERT INTO braid.rate_buckets VALUES (p_queue, v_tokens, v_now)
      ON CONFLICT (queue) DO UPDATE SET tokens = EXCLUDED.tokens, counted_at = EXCLUDED.counted_at;
    END IF;
    IF v_tokens < 1 THEN
      v_again_us := ceil((1 - v_tokens) / v_meta.rate_limit * 1e6);
    END IF;
  END IF;
  IF v_again_us IS NOT NULL THEN
    RETURN NEXT braid.claim_again(v_again_us);
  END IF;
END $$;
