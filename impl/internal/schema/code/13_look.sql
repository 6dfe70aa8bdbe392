-- A placer's look for the packs that have committed since the last. Each function is stable, so all share one snapshot.

-- The first arrivals up to a bookmark's stamp of the transactions that were open at its look.
-- Why: one that is still open is not probed, since it may have written a million rows. In a copy, or after
--      a restart, one that is open under the same id may be another.
CREATE OR REPLACE FUNCTION braid.late_arrivals(p_group bigint, p_stamp bigint, p_xids xid8[], p_server_start timestamptz, p_most integer)
RETURNS braid.arrivals[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF p_server_start = pg_postmaster_start_time() THEN
    p_xids := ARRAY(SELECT unnest(p_xids) EXCEPT SELECT pg_snapshot_xip(pg_current_snapshot()));
  END IF;
  RETURN ARRAY(SELECT a FROM braid.arrivals a
               WHERE a.xid = ANY (p_xids) AND a.lane BETWEEN p_group << 6 AND (p_group << 6) + 63 AND a.stamp + 0 <= p_stamp
               ORDER BY a.stamp + 0 LIMIT p_most);
END $$;

-- Keeps each transaction's arrivals together, at the stamp and the time of its last.
CREATE OR REPLACE FUNCTION braid.in_commit_order(p_arrivals braid.arrivals[]) RETURNS braid.arrivals[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_ordered braid.arrivals[];
  v_arrival braid.arrivals;
  v_next    record;
BEGIN
  FOR v_next IN
    SELECT a.arrival, max((a.arrival).stamped_at) OVER tx AS stamped_at FROM (SELECT unnest(p_arrivals) AS arrival) a
    WINDOW tx AS (PARTITION BY (a.arrival).xid, (a.arrival).began_at) ORDER BY max((a.arrival).stamp) OVER tx, (a.arrival).stamp
  LOOP
    v_arrival := v_next.arrival;
    v_arrival.stamped_at := v_next.stamped_at;
    v_ordered := v_ordered || v_arrival;
  END LOOP;
  RETURN v_ordered;
END $$;

-- Looks at each of a queue's groups, all in one snapshot. It finds the late arrivals, which the group's bookmark
-- passed while their transactions were open, and the first p_most fresh ones. With them come the bookmarks that will
-- be true once they are placed. Where over p_most are late it finds none, and winds the bookmark back to before them.
-- Actions: Look, WindBack.
CREATE OR REPLACE FUNCTION braid.look_for_arrivals(
  p_queue_id bigint, p_most integer, OUT arrivals braid.arrivals[], OUT bookmarks braid.bookmarks[], OUT snapshot pg_snapshot, OUT more boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  g       record;
  v_late  braid.arrivals[];
  v_found braid.arrivals[];
  v_last  braid.arrivals;
  v_next  braid.bookmarks;
BEGIN
  FOR g IN
    SELECT q.id, b.number, b.stamp, b.open_xids, b.server_start,
           ARRAY(SELECT a FROM braid.arrivals a WHERE a.lane_group = q.id AND a.stamp > coalesce(b.stamp, 0) ORDER BY a.stamp LIMIT p_most) AS fresh
    FROM (SELECT generate_series((p_queue_id >> 6) + 1, (p_queue_id >> 6) + 4) AS id) q
    LEFT JOIN LATERAL (SELECT * FROM braid.bookmarks b WHERE b.lane_group = q.id ORDER BY b.number DESC LIMIT 1) b ON true
  LOOP
    v_late := CASE WHEN cardinality(g.open_xids) > 0 THEN braid.late_arrivals(g.id, g.stamp, g.open_xids, g.server_start, p_most + 1) END;
    v_found := v_late || g.fresh;
    CONTINUE WHEN cardinality(v_found) = 0;

    v_last := v_found[cardinality(v_found)];
    v_next := NULL;
    v_next.lane_group := g.id;
    v_next.number := coalesce(g.number, 0) + 1;
    IF cardinality(v_late) > p_most THEN
      v_last := v_late[1];
      v_next.stamp := v_last.stamp - 1;
      v_next.open_xids := g.open_xids;
      v_next.server_start := g.server_start;
    ELSE
      v_next.stamp := greatest(v_last.stamp, g.stamp);
      arrivals := arrivals || CASE cardinality(v_found) WHEN 1 THEN v_found ELSE braid.in_commit_order(v_found) END;
    END IF;
    v_next.slot := v_last.slot; -- so that the two are pruned together
    bookmarks := bookmarks || v_next;
    more := more OR cardinality(v_found) >= p_most;
    snapshot := pg_current_snapshot();
  END LOOP;
END $$;
