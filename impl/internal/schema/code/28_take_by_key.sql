-- The claim of a queue that is fair, or limits its keys. A job that must wait stays where it is, and others are taken around it.
-- Locks: the caller holds the queue's, exclusively, and its place lock. So nothing else changes its lanes.

-- The group that a claim tries next. The release lane's is first. Then the most urgent takes turns with those that have aged as far.
-- Keeps: NoStarvation, FairKeys.
-- Why:   if the oldest head went first, as among a plain queue's lanes, one key's old backlog would stop every other priority.
CREATE OR REPLACE FUNCTION braid.choose_group(m braid.queue_meta, p_queue_id bigint, p_tried bigint[], p_now timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (
    SELECT g.id FROM (SELECT braid.lane_group(h.lane) AS id, braid.lane_priority(h.lane) AS priority, min(h.published_at) AS since,
                             min(braid.lane_priority(h.lane)) OVER () AS most_urgent
                      FROM braid.lane_heads h
                      WHERE h.lane BETWEEN p_queue_id AND p_queue_id + 511 AND braid.lane_group(h.lane) <> ALL (p_tried) GROUP BY 1, 2) g
    WHERE g.priority = g.most_urgent OR braid.aged(g.priority, p_now - g.since, m.aging) <= g.most_urgent
    ORDER BY (SELECT b.served FROM braid.group_books b WHERE b.lane_group = g.id ORDER BY b.turn DESC LIMIT 1) NULLS FIRST, g.priority LIMIT 1);
END $$;

-- Claims a group's picks: those under the rank p_in_lanes where they are, and the rest through the pull lane.
-- Action: Claim.
CREATE OR REPLACE FUNCTION braid.take_picks(
  m braid.queue_meta, p_group bigint, p braid.picks, p_in_lanes bigint, p_lease interval, p_worker text, p_token bigint)
RETURNS SETOF braid.claimed_pack LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now       timestamptz := braid.now();
  v_pull_lane bigint;
  v_pulled    bigint[];
  v_ready_at  timestamptz[];
  v_taken     braid.stretch[];
  v_unique    boolean[];
BEGIN
  IF p_in_lanes <= ANY (p.ranks) THEN
    v_pull_lane := braid.pull_lane(braid.lane_queue(p_group << 6));
    SELECT * INTO v_pulled, v_ready_at FROM braid.pull(m.queue, p, p_in_lanes, v_now);
  END IF;
  WITH taken AS MATERIALIZED (
    SELECT r.lane, r.slot, r.pack, r.place_order, r.first_seq AS pack_seq, r.first_seq + e.first AS first_seq, r.first_seq + e.last AS last_seq,
           r.has_unique
    FROM (SELECT e.pack, braid.rank_ordinal(min(e.rank)) AS first, braid.rank_ordinal(max(e.rank)) AS last
          FROM (SELECT unnest(p.ranks) AS rank, unnest(p.packs) AS pack) e WHERE e.rank < p_in_lanes GROUP BY e.pack) e,
         LATERAL (SELECT * FROM braid.ranges r WHERE r.pack = e.pack LIMIT 1) r
    UNION ALL
    SELECT r.lane, r.slot, r.pack, r.place_order, r.first_seq, r.first_seq, r.last_seq, r.has_unique
    FROM braid.lane_cursors c, LATERAL (SELECT * FROM braid.ranges r WHERE r.lane = c.lane AND r.last_seq > c.claimed_seq OFFSET 0) r
    WHERE c.lane = v_pull_lane
  ), receipts AS (
    INSERT INTO braid.receipts (lane, first_seq, last_seq, claimed_at, expires_at, token, size, slot, worker, has_ties)
    SELECT t.lane, t.first_seq, t.last_seq, v_now, v_now + p_lease, p_token, t.last_seq - t.first_seq + 1, t.slot, p_worker, t.has_unique
    FROM taken t)
  SELECT array_agg(t.stretch), array_agg(t.has_unique) INTO v_taken, v_unique
  FROM (SELECT ROW(t.lane, t.slot, t.pack, t.place_order, t.pack_seq, t.first_seq, t.last_seq)::braid.stretch AS stretch, t.has_unique
        FROM taken t ORDER BY t.place_order) t;
  FOR i IN 1..cardinality(v_taken) LOOP
    PERFORM braid.start_run((v_taken[i]).lane, (v_taken[i]).first_seq, (v_taken[i]).last_seq, v_unique[i]);
  END LOOP;
  PERFORM braid.step_over_ended(h.lane) FROM braid.lane_heads h
  WHERE h.lane BETWEEN p_group << 6 AND (p_group << 6) + 63
    AND EXISTS (SELECT FROM braid.outcomes o WHERE o.lane = h.lane AND o.lane_seq = h.head_seq OFFSET 0);

  RETURN QUERY
  SELECT NULL::bigint, s.lane, s.slot, s.last_seq, s.pack_seq, s.first_seq, s.last_seq,
         ARRAY(SELECT o.lane_seq FROM braid.outcomes o
               WHERE o.slot = s.slot AND o.lane = s.lane AND o.lane_seq BETWEEN s.first_seq AND s.last_seq ORDER BY o.lane_seq),
         k.*, false,
         (date_part('epoch', v_now - CASE s.lane WHEN v_pull_lane THEN v_ready_at[array_position(v_pulled, s.pack)]
            ELSE (SELECT r.published_at FROM braid.ranges r WHERE r.slot = s.slot AND r.pack = s.pack LIMIT 1) END) * 1e6)::bigint,
         braid.limits_running(m)
  FROM unnest(v_taken) s,
       LATERAL (SELECT coalesce(k.job_id, k.id), k.job_ids, k.priority, k.shard, k.args, k.arg_ends, k.keys, k.key_ends, braid.pack_options(k)
                FROM braid.packs k WHERE k.slot = s.slot AND k.id = s.pack OFFSET 0) k;
END $$;

-- Claims up to p_max jobs, given the keys of those that are running.
CREATE OR REPLACE FUNCTION braid.claim_by_key(
  m braid.queue_meta, p_queue_id bigint, p_max integer, p_running bytea[], p_now timestamptz, p_lease interval, p_worker text, p_token bigint)
RETURNS SETOF braid.claimed_pack LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_tried bigint[] := '{}';
  v_group bigint;
  v_again braid.claimed_pack;
  p       record;
BEGIN
  v_again.again_us := 0;
  WHILE p_max > 0 LOOP
    v_group := braid.choose_group(m, p_queue_id, v_tried, p_now);
    EXIT WHEN v_group IS NULL;
    PERFORM braid.current_slot(); -- for its check of the sequences
    p := braid.pick(m, v_group, p_max, p_running, p_now);
    IF braid.count_of(p.picks) > 0 THEN
      RETURN QUERY SELECT * FROM braid.take_picks(m, v_group, p.picks, p.in_lanes, p_lease, p_worker, p_token);
      p_max := p_max - braid.count_of(p.picks);
      p_running := p_running || CASE WHEN m.max_running_per_key IS NOT NULL THEN (p.picks).keys END;
    END IF;
    IF p.next = 'stop' THEN
      RETURN NEXT v_again;
      RETURN;
    ELSIF p.next = 'other' THEN
      v_tried := v_tried || v_group;
    END IF;
  END LOOP;
END $$;
