-- Jobs that will not run until someone acts, though their queue is being worked.

-- Some of a queue's unfinished entries: around each lane's cursor, at its tail, and with no place yet.
CREATE OR REPLACE FUNCTION braid.sample_entries(p_queue text) RETURNS TABLE (job_id bigint, kind text, key bytea) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT e.job_id, e.options ->> 'kind', e.key
  FROM braid.lane_cursors c,
       LATERAL (SELECT e.published_seq FROM braid.lane_ends e WHERE e.lane = c.lane LIMIT 1) tail,
       LATERAL (VALUES (c.claimed_seq - 99, c.claimed_seq + 100),
                       (greatest(tail.published_seq - 99, c.claimed_seq + 101), tail.published_seq)) span(first_seq, last_seq),
       braid.open_entries(c.lane, span.first_seq, span.last_seq) e
  WHERE c.queue = p_queue
  UNION ALL
  SELECT j.job_id, j.options ->> 'kind', j.key
  FROM braid.groups_of(braid.queue_id(p_queue)) g, braid.look(g, 20) l,
       LATERAL (SELECT * FROM braid.packed_jobs j WHERE j.slot = l.slot AND j.pack = l.pack OFFSET 0) j
  WHERE l.lane IS NOT NULL;
END;

-- The kinds that none of a queue's live workers handles, each with a job. A worker snoozes
-- such a job for five seconds, so most of the time it is about to fall due.
CREATE OR REPLACE FUNCTION braid.unhandled_kinds(p_queues text[]) RETURNS TABLE (queue text, kind text, job_id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now timestamptz := braid.now();
BEGIN
  PERFORM braid.enter_gate();
  RETURN QUERY
  WITH served AS MATERIALIZED (
    SELECT q.name FROM unnest(p_queues) q(name), braid.live_workers w WHERE q.name = ANY (w.queues)
    GROUP BY q.name HAVING NOT bool_or(q.name = ANY (w.any_kind)) AND NOT (SELECT s.paused FROM braid.queue_settings(q.name) s)
  ), seen (queue, kind, job_id) AS (
    SELECT s.name, e.kind, e.job_id FROM served s, braid.sample_entries(s.name) e
    UNION ALL
    SELECT d.queue, (d.job).kind, d.id
    FROM (SELECT * FROM braid.deferred_jobs d
          WHERE d.state = 'scheduled' AND d.run_at BETWEEN v_now - interval '5 seconds' AND v_now + interval '5 seconds'
          ORDER BY d.run_at DESC LIMIT 5000) d
    WHERE EXISTS (SELECT FROM served) AND (d.queue IN (SELECT s.name FROM served s)) IS TRUE)
  SELECT k.* FROM (SELECT s.queue, s.kind, min(s.job_id) FROM seen s GROUP BY s.queue, s.kind) k
  WHERE NOT EXISTS (SELECT FROM braid.live_workers w WHERE braid.handles(w, k.queue, k.kind))
  ORDER BY k.queue, k.kind LIMIT 100;
END $$;

-- For each strict queue: how many keys are held by a dead job while others wait for them, and the one that died first.
-- The dead and the lines may each be many, so it starts from some of both.
CREATE OR REPLACE FUNCTION braid.stuck_keys(p_queues text[]) RETURNS TABLE (queue text, key bytea, job_id bigint, error text, keys bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue_id bigint;
BEGIN
  PERFORM braid.enter_gate();
  FOR queue, v_queue_id IN
    SELECT m.queue, braid.queue_id(m.queue) FROM braid.queue_meta m
    WHERE m.queue = ANY (p_queues) AND m.strict AND NOT m.move_on AND EXISTS (SELECT FROM braid.dlq_entries d WHERE d.queue = m.queue OFFSET 0)
    ORDER BY m.queue
  LOOP
    RETURN QUERY
    WITH RECURSIVE lines (key) AS (
      SELECT ''::bytea
      UNION ALL
      SELECT n.key FROM lines l, LATERAL (SELECT b.key FROM braid.blocked_jobs b WHERE b.queue_id = v_queue_id AND b.key > l.key ORDER BY b.key LIMIT 1) n
    ), awaited (key) AS (
      (SELECT l.key FROM lines l LIMIT 1000)
      UNION
      SELECT e.key FROM braid.sample_entries(stuck_keys.queue) e
      UNION
      SELECT d.key FROM (SELECT (d.job).key FROM braid.dlq_entries d WHERE d.queue = stuck_keys.queue ORDER BY d.died_at DESC LIMIT 1000) d
      WHERE EXISTS (SELECT FROM braid.blocked_jobs b WHERE b.queue_id = v_queue_id AND b.key = d.key OFFSET 0))
    SELECT d.queue, h.key, d.id, coalesce((d.job).errors -> -1 ->> 'error', ''), count(*) OVER ()
    FROM (SELECT array_agg(a.key) AS keys FROM awaited a) a,
         braid.holders_of(v_queue_id, a.keys) h,
         LATERAL (SELECT * FROM braid.dlq_entries d WHERE d.id = h.job_id LIMIT 1) d
    ORDER BY d.died_at, d.id LIMIT 1;
  END LOOP;
END $$;
