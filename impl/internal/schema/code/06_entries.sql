-- Reading the ring. LIMIT and OFFSET 0 keep each lateral query an index probe,
-- whatever the planner believes about a slot's size.

-- claimed_seq is the cursor: the highest place that a claim has passed.
CREATE OR REPLACE VIEW braid.lane_cursors AS
SELECT l.lane, l.queue, greatest(l.claimed_floor, newest.last_seq) AS claimed_seq
FROM braid.lanes l
LEFT JOIN LATERAL (SELECT c.last_seq FROM braid.receipts c WHERE c.lane = l.lane
                   ORDER BY c.last_seq DESC LIMIT 1) newest ON true;

CREATE OR REPLACE VIEW braid.lane_ends AS
SELECT l.lane, l.queue, greatest(l.published_floor, newest.last_seq) AS published_seq
FROM braid.lanes l
LEFT JOIN LATERAL (SELECT r.last_seq FROM braid.ranges r WHERE r.lane = l.lane
                   ORDER BY r.last_seq DESC LIMIT 1) newest ON true;

-- The lanes that have work, each with its first unclaimed entry.
CREATE OR REPLACE VIEW braid.lane_heads AS
SELECT c.lane, c.queue, c.claimed_seq, greatest(head.first_seq, c.claimed_seq + 1) AS head_seq, head.published_at
FROM braid.lane_cursors c,
     LATERAL (SELECT r.first_seq, r.published_at FROM braid.ranges r
              WHERE r.lane = c.lane AND r.last_seq > c.claimed_seq ORDER BY r.last_seq LIMIT 1) head;

-- The lanes that have ranges in a slot, found without reading the ranges between them.
CREATE OR REPLACE FUNCTION braid.lanes_in_slot(p_slot integer) RETURNS SETOF bigint LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE seen (lane) AS (
    SELECT -1::bigint
    UNION ALL
    SELECT n.lane FROM seen, LATERAL (SELECT r.lane FROM braid.ranges r WHERE r.slot = p_slot AND r.lane > seen.lane
                                      ORDER BY r.lane LIMIT 1) n)
  SELECT lane FROM seen WHERE lane >= 0;
END;

-- The ranges that overlap some places of a lane. None is longer than a pack, or shorter than a place.
CREATE OR REPLACE FUNCTION braid.ranges_between(p_lane bigint, p_first bigint, p_last bigint)
RETURNS SETOF braid.ranges LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM (SELECT * FROM braid.ranges r WHERE r.lane = p_lane AND r.last_seq >= p_first AND r.last_seq < p_last + 100
                 ORDER BY r.last_seq LIMIT greatest(p_last - p_first + 1, 0)) r
  WHERE r.first_seq <= p_last;
END;

CREATE OR REPLACE FUNCTION braid.entries(p_lane bigint, p_first bigint, p_last bigint)
RETURNS TABLE (slot smallint, lane_seq bigint, job_id bigint, queue text, key bytea, options jsonb, job braid.job_record)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT r.slot, r.first_seq + j.ordinal, j.job_id, j.queue, j.key, j.options, j.job
  FROM braid.ranges_between(p_lane, p_first, p_last) r,
       LATERAL (SELECT * FROM braid.packed_jobs j
                WHERE j.slot = r.slot AND j.pack = r.pack
                  AND j.ordinal BETWEEN p_first - r.first_seq AND p_last - r.first_seq OFFSET 0) j;
END;

CREATE OR REPLACE FUNCTION braid.open_entries(p_lane bigint, p_first bigint, p_last bigint)
RETURNS TABLE (slot smallint, lane_seq bigint, job_id bigint, queue text, key bytea, options jsonb, job braid.job_record)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM braid.entries(p_lane, p_first, p_last) e
  WHERE NOT EXISTS (SELECT FROM braid.outcomes o
                    WHERE o.slot = e.slot AND o.lane = p_lane AND o.lane_seq = e.lane_seq OFFSET 0);
END;

CREATE OR REPLACE FUNCTION braid.ended_between(p_slot smallint, p_lane bigint, p_first bigint, p_last bigint)
RETURNS TABLE (ended bigint, last_ended_at timestamptz) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT count(*), max(o.ended_at) FROM braid.outcomes o
  WHERE o.slot = p_slot AND o.lane = p_lane AND o.lane_seq BETWEEN p_first AND p_last;
END;

CREATE OR REPLACE FUNCTION braid.ended_places(p_slot smallint, p_lane bigint, p_first bigint, p_last bigint) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN ARRAY(SELECT o.lane_seq FROM braid.outcomes o
               WHERE o.slot = p_slot AND o.lane = p_lane AND o.lane_seq BETWEEN p_first AND p_last ORDER BY o.lane_seq);
END $$;

-- The receipt that covers an entry, if it has been claimed.
CREATE OR REPLACE FUNCTION braid.receipt_of(p_lane bigint, p_lane_seq bigint)
RETURNS SETOF braid.receipts LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM (SELECT * FROM braid.receipts c WHERE c.lane = p_lane AND c.last_seq >= p_lane_seq
                 ORDER BY c.last_seq LIMIT 1) c
  WHERE c.first_seq <= p_lane_seq;
END;

-- The places that a worker's leases still have receipts for. Leases arrive as runs of
-- neighbouring places, each with its receipt's last place and token; run counts from 1.
CREATE OR REPLACE FUNCTION braid.leased_runs(
  p_lanes bigint[], p_firsts bigint[], p_lasts bigint[], p_receipts bigint[], p_tokens bigint[])
RETURNS TABLE (run bigint, slot smallint, lane bigint, first_seq bigint, last_seq bigint, claimed_at timestamptz, lease interval,
               has_ties boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT l.run, c.slot, l.lane, greatest(l.first_seq, c.first_seq), least(l.last_seq, c.last_seq),
         c.claimed_at, c.expires_at - c.claimed_at, c.has_ties
  FROM unnest(p_lanes, p_firsts, p_lasts, p_receipts, p_tokens)
         WITH ORDINALITY l(lane, first_seq, last_seq, receipt_seq, token, run),
       -- Carrying may have cut a receipt in pieces.
       LATERAL (SELECT * FROM braid.receipts c
                WHERE c.lane = l.lane AND c.last_seq BETWEEN l.first_seq AND l.receipt_seq
                  AND c.first_seq <= l.last_seq AND c.token = l.token
                ORDER BY c.last_seq OFFSET 0) c;
END;

CREATE OR REPLACE FUNCTION braid.leased_entries(
  p_lanes bigint[], p_firsts bigint[], p_lasts bigint[], p_receipts bigint[], p_tokens bigint[])
RETURNS TABLE (run bigint, slot smallint, lane bigint, lane_seq bigint, claimed_at timestamptz, lease interval)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT l.run, l.slot, l.lane, generate_series(l.first_seq, l.last_seq), l.claimed_at, l.lease
  FROM braid.leased_runs(p_lanes, p_firsts, p_lasts, p_receipts, p_tokens) l;
END;
