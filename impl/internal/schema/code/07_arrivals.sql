-- Finding the packs that have committed and have no place yet.
--
-- A pack has no place if it has no range. Arrivals and bookmarks are only an index to those packs: any
-- bookmark of a group is true for ever, and none at all means that every arrival must be looked at.
-- A bookmark's transaction ids are looked up among the arrivals that were stored with it, so it holds in a copy too.

CREATE OR REPLACE VIEW braid.arrival_groups AS
WITH RECURSIVE seen (lane_group) AS (
  SELECT -1::bigint
  UNION ALL
  SELECT n.lane_group FROM seen,
         LATERAL (SELECT a.lane_group FROM braid.arrivals a WHERE a.lane_group > seen.lane_group ORDER BY a.lane_group LIMIT 1) n)
SELECT lane_group FROM seen WHERE lane_group >= 0;

CREATE OR REPLACE FUNCTION braid.groups_of(p_queue_id bigint) RETURNS SETOF bigint LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT g FROM generate_series(braid.lane_group(p_queue_id) + 1, braid.lane_group(p_queue_id) + 4) g;
END;

-- What look_for_arrivals would find in a group, as rows for readers to join. More than p_most late arrivals are cut
-- off at one more. The pack's columns are null where it has a place already.
CREATE OR REPLACE FUNCTION braid.look(p_group bigint, p_most integer)
RETURNS TABLE (stamp bigint, xid xid8, began_at timestamptz, stamped_at timestamptz,
               slot smallint, pack bigint, queue text, lane bigint, size smallint, width smallint, bytes integer, has_unique boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT a.stamp, a.xid, a.began_at, a.stamped_at,
         a.slot, a.pack, p.queue, p.lane, p.size, p.width, p.bytes, p.has_unique
  FROM (SELECT) one
  LEFT JOIN (SELECT * FROM braid.bookmarks b WHERE b.lane_group = p_group ORDER BY b.number DESC LIMIT 1) b ON true
  CROSS JOIN LATERAL (
    (SELECT * FROM braid.arrivals a
     WHERE a.xid = ANY (ARRAY(SELECT x FROM unnest(b.open_xids) x
                              WHERE b.server_start <> pg_postmaster_start_time() OR x NOT IN (SELECT pg_snapshot_xip(pg_current_snapshot()))))
       AND a.lane BETWEEN p_group << 6 AND (p_group << 6) + 63 AND a.stamp + 0 <= b.stamp
     LIMIT p_most + 1)
    UNION ALL
    (SELECT * FROM braid.arrivals a WHERE a.lane_group = p_group AND a.stamp > coalesce(b.stamp, 0) ORDER BY a.stamp LIMIT p_most)) a
  LEFT JOIN LATERAL (SELECT * FROM braid.pack_shapes p
                     WHERE p.slot = a.slot AND p.pack = a.pack
                       AND NOT EXISTS (SELECT FROM braid.ranges r WHERE r.slot = a.slot AND r.pack = a.pack OFFSET 0) LIMIT 1) p ON true;
END;

-- A group's packs that have no place, each with the places that it would get now. p_most may be null.
CREATE OR REPLACE FUNCTION braid.unplaced_in(p_group bigint, p_most integer)
RETURNS TABLE (queue text, lane bigint, slot smallint, pack bigint, first_seq bigint, last_seq bigint, published_at timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT u.queue, u.lane, u.slot, u.pack, u.placed + sum(u.size) OVER places - u.size + 1, u.placed + sum(u.size) OVER places, u.published_at
  FROM (SELECT l.*, max(l.stamp) OVER tx AS last_stamp, max(l.stamped_at) OVER tx AS published_at,
               coalesce((SELECT e.published_seq FROM braid.lane_ends e WHERE e.lane = l.lane), 0) AS placed
        FROM braid.look(p_group, p_most) l WHERE l.lane IS NOT NULL WINDOW tx AS (PARTITION BY l.xid, l.began_at)) u
  WINDOW places AS (PARTITION BY u.lane ORDER BY u.last_stamp, u.stamp);
END;

-- The same for all groups, spelled out: a view that called look would read the tables with its reader's rights.
CREATE OR REPLACE VIEW braid.unplaced_packs AS
SELECT u.queue, u.lane, u.slot, u.pack, u.placed + sum(u.size) OVER places - u.size + 1 AS first_seq,
       u.placed + sum(u.size) OVER places AS last_seq, u.published_at
FROM (SELECT p.*, a.stamp, max(a.stamp) OVER tx AS last_stamp, max(a.stamped_at) OVER tx AS published_at,
             coalesce((SELECT e.published_seq FROM braid.lane_ends e WHERE e.lane = p.lane), 0) AS placed
      FROM braid.arrival_groups g
      LEFT JOIN LATERAL (SELECT * FROM braid.bookmarks b WHERE b.lane_group = g.lane_group ORDER BY b.number DESC LIMIT 1) b ON true,
      LATERAL (SELECT * FROM braid.arrivals a
               WHERE a.xid = ANY (b.open_xids) AND a.lane BETWEEN g.lane_group << 6 AND (g.lane_group << 6) + 63 AND a.stamp + 0 <= b.stamp
               UNION ALL
               -- Plans are not pinned here. With no upper bound the planner expects a third of the table, and reads it all.
               SELECT * FROM braid.arrivals a
               WHERE a.lane_group = g.lane_group AND a.stamp > coalesce(b.stamp, 0) AND a.stamp <= 9223372036854775807 OFFSET 0) a,
      LATERAL (SELECT * FROM braid.pack_shapes p
               WHERE p.slot = a.slot AND p.pack = a.pack
                 AND NOT EXISTS (SELECT FROM braid.ranges r WHERE r.slot = a.slot AND r.pack = a.pack OFFSET 0) LIMIT 1) p
      WINDOW tx AS (PARTITION BY a.lane_group, a.xid, a.began_at)) u
WINDOW places AS (PARTITION BY u.lane ORDER BY u.last_stamp, u.stamp);

-- The queues at which a look would find something, and whether that is over a thousand packs on a server that can place them.
-- A queue has no name here if all that it would find has a place.
CREATE OR REPLACE FUNCTION braid.queues_to_place(p_queue text)
RETURNS TABLE (queue_id bigint, queue text, backlog boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.enter_gate();
  RETURN QUERY
  SELECT braid.lane_queue(g.lane_group << 6), coalesce(min(l.queue), ''), count(*) > 1000 AND current_setting('transaction_read_only') = 'off'
  FROM (SELECT a.lane_group FROM braid.arrival_groups a WHERE p_queue IS NULL
        UNION ALL SELECT braid.groups_of(braid.queue_id(p_queue))) g,
       LATERAL (SELECT * FROM braid.look(g.lane_group, 1001) OFFSET 0) l
  GROUP BY 1 ORDER BY 1;
END $$;
