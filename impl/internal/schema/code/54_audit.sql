-- The specs' invariants, checked against what is stored. The audit reads where the action is, around each
-- lane's cursor and at its tail, so its cost does not grow with a backlog. Each check is one statement,
-- and so sees one snapshot.

-- The row type of a finding.
CREATE OR REPLACE VIEW braid.violation AS
SELECT NULL::text AS guarantee, NULL::text AS queue, NULL::bigint AS job_id, NULL::text AS detail WHERE false;

CREATE OR REPLACE FUNCTION braid.audit_lane(p_lane bigint) RETURNS SETOF braid.violation LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH lane AS MATERIALIZED (
    SELECT c.*, e.published_seq FROM braid.lane_cursors c, braid.lane_ends e WHERE c.lane = p_lane AND e.lane = p_lane
  ), sampled AS MATERIALIZED (
    SELECT r.*, lag(r.last_seq) OVER places AS seq_before, lag(r.place_order) OVER places AS order_before
    FROM lane l, LATERAL (
      (SELECT * FROM braid.ranges r WHERE r.lane = p_lane AND r.last_seq <= l.claimed_seq ORDER BY r.last_seq DESC LIMIT 50)
      UNION (SELECT * FROM braid.ranges r WHERE r.lane = p_lane AND r.last_seq > l.claimed_seq ORDER BY r.last_seq LIMIT 50)
      UNION (SELECT * FROM braid.ranges r WHERE r.lane = p_lane ORDER BY r.last_seq DESC LIMIT 50)) r
    WINDOW places AS (ORDER BY r.last_seq)
  ), broken (guarantee, lane_seq, detail) AS (
    SELECT 'NoLoss', l.claimed_seq, 'the cursor has passed it, though it is not yet given out' FROM lane l WHERE l.claimed_seq > l.published_seq
    UNION ALL
    SELECT 'LaneFIFO', r.first_seq, 'it was given out twice' FROM sampled r WHERE r.first_seq <= r.seq_before
    UNION ALL
    SELECT 'LaneFIFO', r.first_seq, 'it was given out before an earlier place' FROM sampled r WHERE r.place_order <= r.order_before
    UNION ALL
    SELECT CASE WHEN p.id IS NULL THEN 'SafePrune' ELSE 'KeyOrder' END, r.first_seq,
           CASE WHEN p.id IS NULL THEN 'its pack is gone' ELSE 'its key belongs on another shard' END
    FROM sampled r LEFT JOIN LATERAL (SELECT p.id, p.key_ends, p.key_hashes FROM braid.packs p WHERE p.slot = r.slot AND p.id = r.pack LIMIT 1) p ON true
    WHERE p.id IS NULL OR EXISTS (SELECT FROM generate_subscripts(p.key_hashes, 1) i
                                  WHERE p.key_ends[i] > coalesce(p.key_ends[i - 1], 0) AND p.key_hashes[i] % r.width <> braid.lane_shard(p_lane))
    UNION ALL
    SELECT 'NoLoss', e.lane_seq, 'the cursor has passed it, but it has neither a receipt nor an outcome'
    FROM (SELECT r.first_seq, least(r.last_seq, l.claimed_seq) AS last_seq
          FROM lane l, sampled r, braid.ended_between(r.slot, p_lane, r.first_seq, r.last_seq) n
          WHERE r.first_seq <= l.claimed_seq AND n.ended <= r.last_seq - r.first_seq ORDER BY r.last_seq DESC LIMIT 5) r,
         braid.open_entries(p_lane, r.first_seq, r.last_seq) e
    WHERE NOT EXISTS (SELECT FROM braid.receipt_of(p_lane, e.lane_seq) c WHERE c.token IS NOT NULL AND c.slot = e.slot OFFSET 0)
    UNION ALL
    SELECT 'OneOutcome', c.first_seq, 'it was claimed twice'
    FROM (SELECT c.first_seq, lag(c.last_seq) OVER (ORDER BY c.last_seq) AS seq_before
          FROM (SELECT * FROM braid.receipts c WHERE c.lane = p_lane ORDER BY c.last_seq DESC LIMIT 200) c) c
    WHERE c.first_seq <= c.seq_before)
  SELECT b.guarantee, l.queue, 0::bigint,
         format('place %s of shard %s, priority %s: %s', min(b.lane_seq), braid.lane_shard(p_lane), braid.lane_priority(p_lane), b.detail)
  FROM broken b, lane l GROUP BY b.guarantee, b.detail, l.queue;
END;

-- Audits the lanes after one, for a short hold of the gate. A row with no guarantee says where to go on.
CREATE OR REPLACE FUNCTION braid.audit_lanes(p_after bigint) RETURNS SETOF braid.violation
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_lane  bigint;
  v_until timestamptz;
BEGIN
  PERFORM braid.enter_gate();
  v_until := clock_timestamp() + interval '10 milliseconds';
  FOR v_lane IN SELECT l.lane FROM braid.lanes l WHERE l.lane > p_after ORDER BY l.lane LOOP
    RETURN QUERY SELECT * FROM braid.audit_lane(v_lane);
    IF clock_timestamp() > v_until THEN
      RETURN NEXT ROW('', '', v_lane, '')::braid.violation;
      RETURN;
    END IF;
  END LOOP;
END $$;

-- The jobs worth auditing one by one: the newest of each side table and of each slot, and some keys' holders.
CREATE OR REPLACE FUNCTION braid.audit_sample(OUT jobs bigint[], OUT holder_queues bigint[], OUT holder_keys bytea[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.enter_gate();
  jobs := ARRAY(
    (SELECT d.id FROM braid.deferred_jobs d ORDER BY d.id DESC LIMIT 100)
    UNION (SELECT b.id FROM braid.blocked_jobs b ORDER BY b.id DESC LIMIT 100)
    UNION (SELECT d.id FROM braid.dlq_entries d ORDER BY d.id DESC LIMIT 100)
    UNION (SELECT p.id FROM generate_series(0, 3) n, LATERAL (
             SELECT braid.packed_id(p, 0) AS id FROM braid.packs p WHERE p.slot = n ORDER BY p.id DESC LIMIT 25) p));
  SELECT array_agg(h.queue_id), array_agg(h.key) INTO holder_queues, holder_keys
  FROM (SELECT * FROM braid.key_holders h LIMIT 200) h;
END $$;

CREATE OR REPLACE FUNCTION braid.audit_jobs(p_jobs bigint[]) RETURNS SETOF braid.violation
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.enter_gate();
  RETURN QUERY
  SELECT v.guarantee, j.queue, n.id, v.detail
  FROM unnest(p_jobs) n(id),
       LATERAL (SELECT min(j.queue) AS queue, array_agg(j.state ORDER BY j.state) AS states,
                       bool_or(j.lane IS NOT NULL AND j.lane_seq IS NULL
                               AND EXISTS (SELECT FROM braid.strays_among(braid.lane_group(j.lane), ARRAY[j.pack]))) AS stray
                FROM braid.find_job(n.id) j) j,
       LATERAL (VALUES
         ('OneOutcome', 'it is ' || array_to_string(j.states, ' and ') || ' at once', cardinality(j.states) > 1),
         ('NoLoss', 'it was committed with no stamp, and waits for a worker to notice', j.stray),
         ('StrictKeys', 'it is blocked behind a key that no job holds', EXISTS (
           SELECT FROM braid.blocked_jobs b WHERE b.id = n.id
             AND NOT EXISTS (SELECT FROM braid.filed_holders(b.queue_id, ARRAY[b.key]) h WHERE h.line_after < b.stamp OFFSET 0) OFFSET 0))
       ) v(guarantee, detail, broken)
  WHERE v.broken;
END $$;

CREATE OR REPLACE FUNCTION braid.audit_holders(p_queues bigint[], p_keys bytea[]) RETURNS SETOF braid.violation
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.enter_gate();
  RETURN QUERY
  SELECT 'StrictKeys', coalesce((SELECT l.queue FROM braid.lanes l WHERE l.lane BETWEEN h.queue_id AND h.queue_id + 511 LIMIT 1), ''),
         h.job_id, 'it holds a key that it can never release'
  FROM (SELECT k.queue_id, array_agg(k.key) AS keys FROM unnest(p_queues, p_keys) k(queue_id, key) GROUP BY k.queue_id) k,
       LATERAL (SELECT k.queue_id, h.job_id FROM braid.holders_of(k.queue_id, k.keys) h OFFSET 0) h
  WHERE NOT EXISTS (SELECT FROM braid.pending_releases(h.queue_id) r WHERE r.job_id = h.job_id OFFSET 0)
    AND NOT EXISTS (SELECT FROM braid.find_job(h.job_id) j WHERE j.state NOT IN ('completed', 'cancelled', 'blocked') OFFSET 0);
END $$;
