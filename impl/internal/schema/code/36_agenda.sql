-- Which due rows a step of maintenance takes next. A few are taken oldest first. A backlog is read once, and put on
-- the agenda, where flows take turns of 100 rows. A flow is a queue and priority, or for rescue a lane, and keeps its order.
-- Keeps: NoStarvation.  Locks: the caller holds maintenance's.
-- Why:   an index by queue and time would be dear to build and to keep, and a look in it would visit every queue.

-- A due row, in the order of its table's index. Only a lease has a lane, and its id is its place there.
CREATE OR REPLACE VIEW braid.due_row AS
SELECT NULL::timestamptz AS at, NULL::bigint AS lane, NULL::bigint AS id, NULL::bigint AS flow WHERE false;

-- The first due rows after the end of a turn, or with null after none.
-- Action: ListDue.
CREATE OR REPLACE FUNCTION braid.list_due(p_step text, p_now timestamptz, p_after braid.agenda, p_most integer)
RETURNS SETOF braid.due_row LANGUAGE sql STABLE
BEGIN ATOMIC
  (SELECT d.run_at, 0::bigint, d.id, hashtextextended(d.queue, coalesce((d.job).priority, 0))
   FROM braid.deferred_jobs d
   WHERE p_step IN ('promote', 'expire') AND d.state = CASE p_step WHEN 'promote' THEN 'scheduled' ELSE 'waiting' END
     AND (d.run_at, d.id) > (coalesce(p_after.last_at, '-infinity'), coalesce(p_after.last_id, 0)) AND d.run_at <= p_now
   ORDER BY d.run_at, d.id LIMIT p_most)
  UNION ALL
  (SELECT l.expires_at, l.lane, l.lane_seq, l.lane FROM braid.leases l
   WHERE p_step = 'rescue' AND l.expires_at <= p_now
     AND (l.expires_at, l.lane, l.lane_seq) > (coalesce(p_after.last_at, '-infinity'), coalesce(p_after.last_lane, 0), coalesce(p_after.last_id, 0))
   ORDER BY l.expires_at, l.lane, l.lane_seq LIMIT p_most)
  UNION ALL
  (SELECT '-infinity'::timestamptz, 0::bigint, c.job_id, braid.lane_group(c.lane) FROM braid.callbacks c
   WHERE p_step = 'answer' AND c.answer IS NOT NULL AND c.job_id > coalesce(p_after.last_id, 0)
     AND EXISTS (SELECT FROM braid.deferred_jobs d
                 WHERE d.id = c.job_id AND d.callback = c.token AND (d.fault IS NULL OR d.run_at <= p_now) OFFSET 0)
   ORDER BY c.job_id LIMIT p_most);
END;

-- The turn that has the latest row, or null if the agenda is empty.
CREATE OR REPLACE FUNCTION braid.agenda_end(p_step text) RETURNS braid.agenda
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT a FROM braid.agenda a WHERE a.step = p_step ORDER BY a.last_at DESC, a.last_lane DESC, a.last_id DESC LIMIT 1);
END $$;

-- Adds the next due rows. A flow's turns follow its last, or else the one that is under way.
CREATE OR REPLACE FUNCTION braid.extend_agenda(p_step text, p_now timestamptz, p_end braid.agenda) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_current bigint := (SELECT a.turn FROM braid.agenda a WHERE a.step = p_step ORDER BY a.turn LIMIT 1);
BEGIN
  INSERT INTO braid.agenda (step, turn, flow, ids, first_at, last_at, last_lane, last_id)
  SELECT p_step, coalesce(f.last_turn, v_current, 0) + 1 + low / 100, f.flow, f.ids[low:high], f.ats[low], f.ats[high], f.lane, f.ids[high]
  FROM (SELECT d.flow, min(d.lane) AS lane, array_agg(d.id) AS ids, array_agg(d.at) AS ats,
               (SELECT a.turn FROM braid.agenda a WHERE a.flow = d.flow AND a.step = p_step
                ORDER BY a.last_at DESC, a.last_id DESC LIMIT 1) AS last_turn
        FROM (SELECT * FROM braid.list_due(p_step, p_now, p_end, 50000) d ORDER BY d.flow, d.at, d.id) d GROUP BY d.flow) f,
       generate_series(1, cardinality(f.ids), 100) low, LATERAL (SELECT least(low + 99, cardinality(f.ids)) AS high) h;
END $$;

-- Locks up to p_most of some rows, less those that are gone, or locked, or no longer due.
-- Action: LockDue.
CREATE OR REPLACE FUNCTION braid.lock_due(p_step text, p_now timestamptz, p_lanes bigint[], p_ids bigint[], p_most integer) RETURNS tid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF p_step = 'rescue' THEN
    RETURN ARRAY(SELECT l.row FROM unnest(p_lanes, p_ids) k(lane, id),
                        LATERAL (SELECT l.ctid AS row FROM braid.leases l
                                 WHERE l.lane = k.lane AND l.lane_seq = k.id AND (l.expires_at <= p_now) IS TRUE FOR UPDATE SKIP LOCKED) l
                 LIMIT p_most);
  END IF;
  RETURN ARRAY(SELECT d.row FROM unnest(p_ids) k(id),
                      LATERAL (SELECT d.ctid AS row FROM braid.deferred_jobs d
                               WHERE d.id = k.id AND CASE p_step
                                 WHEN 'promote' THEN d.state = 'scheduled' AND d.run_at <= p_now
                                 WHEN 'expire' THEN d.state = 'waiting' AND d.run_at <= p_now
                                 ELSE (d.fault IS NULL OR d.run_at <= p_now)
                                      AND (SELECT c.answer IS NOT NULL FROM braid.callbacks c WHERE c.token = d.callback) END
                               FOR UPDATE SKIP LOCKED) d
               LIMIT p_most);
END $$;

-- Locks a step's next p_limit rows, past the first p_skip. It may name a row twice.
CREATE OR REPLACE FUNCTION braid.next_due(p_step text, p_now timestamptz, p_limit integer, p_skip integer) RETURNS tid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  c_few   constant integer := 500;
  v_want  integer := p_skip + p_limit;
  v_end   braid.agenda := braid.agenda_end(p_step);
  v_rows  tid[] := '{}';
  v_found tid[];
  v_lanes bigint[];
  v_ids   bigint[];
  t       record;
BEGIN
  SELECT array_agg(d.lane), array_agg(d.id) INTO v_lanes, v_ids FROM braid.list_due(p_step, p_now, v_end, c_few) d;
  IF cardinality(v_ids) = c_few THEN
    PERFORM braid.extend_agenda(p_step, p_now, v_end);
    v_end := braid.agenda_end(p_step);
  END IF;

  IF v_end.turn IS NOT NULL THEN
    -- A row that is before all that its flow has on the agenda needs no turn. It was committed late, or fell due since.
    SELECT array_agg(d.lane), array_agg(d.id) INTO v_lanes, v_ids
    FROM (SELECT * FROM braid.list_due(p_step, p_now, NULL, 20) UNION ALL SELECT * FROM braid.list_due(p_step, p_now, v_end, c_few)) d
    WHERE (SELECT (a.first_at, a.ids[1]) <= (d.at, d.id) FROM braid.agenda a WHERE a.flow = d.flow AND a.step = p_step
           ORDER BY a.last_at, a.last_id LIMIT 1) IS NOT TRUE;
    v_rows := braid.lock_due(p_step, p_now, v_lanes, v_ids, v_want);

    FOR t IN SELECT a.ctid AS row, a.last_lane, a.ids FROM braid.agenda a WHERE a.step = p_step ORDER BY a.turn, a.flow LOOP
      v_found := braid.lock_due(p_step, p_now, array_fill(t.last_lane, ARRAY[cardinality(t.ids)]), t.ids, v_want - cardinality(v_rows));
      v_rows := v_rows || v_found;
      -- A row that is taken alone may be skipped, and must then be in the same place for the next call.
      IF cardinality(v_rows) < v_want AND (p_limit > 1 OR v_found = '{}') OR p_limit > 1 AND cardinality(v_found) = cardinality(t.ids) THEN
        DELETE FROM braid.agenda a WHERE a.ctid = t.row;
      END IF;
      IF cardinality(v_rows) = v_want THEN
        RETURN v_rows[p_skip + 1:];
      END IF;
    END LOOP;
    SELECT array_agg(d.lane), array_agg(d.id) INTO v_lanes, v_ids FROM braid.list_due(p_step, p_now, NULL, p_skip + c_few) d;
  END IF;
  RETURN (v_rows || braid.lock_due(p_step, p_now, v_lanes, v_ids, v_want - cardinality(v_rows)))[p_skip + 1:];
END $$;
