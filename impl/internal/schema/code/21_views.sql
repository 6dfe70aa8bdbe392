-- What operators read.

-- attempt counts the run that is under way, or that ended the job.
CREATE OR REPLACE VIEW braid.lane_jobs AS
SELECT coalesce(p.job_id, p.id + i) AS id, p.queue, p.kind,
       coalesce(o.outcome::text, CASE WHEN r.first_seq + i <= c.claimed_seq THEN 'running' ELSE 'ready' END) AS state,
       coalesce(p.attempts, 0) + (o.outcome IS DISTINCT FROM 'cancelled' AND (r.first_seq + i <= c.claimed_seq) IS TRUE)::integer AS attempt,
       braid.unpack(p, i) AS job, p.lane, r.first_seq + i AS lane_seq, p.slot, r.published_at AS run_at, o.ended_at,
       p.id AS pack, p.job_id AS reentered_id
FROM braid.packs p
LEFT JOIN LATERAL (SELECT * FROM braid.ranges r WHERE r.slot = p.slot AND r.pack = p.id LIMIT 1) r ON true
LEFT JOIN LATERAL (SELECT * FROM braid.lane_cursors c WHERE c.lane = p.lane LIMIT 1) c ON true
CROSS JOIN generate_series(0, p.size - 1) i
LEFT JOIN LATERAL (SELECT * FROM braid.outcomes o
                   WHERE o.slot = p.slot AND o.lane = p.lane AND o.lane_seq = r.first_seq + i LIMIT 1) o ON true
WHERE o.outcome IS NULL OR o.outcome IN ('completed', 'cancelled');

-- pack is the id of the row that holds the job.
CREATE OR REPLACE VIEW braid.side_jobs AS
SELECT s.id, s.queue, (s.job).kind, s.state, (s.job).attempts + (s.state = 'waiting')::integer AS attempt, s.job,
       NULL::bigint AS lane, NULL::bigint AS lane_seq, NULL::smallint AS slot, s.run_at, s.ended_at,
       s.pack, NULL::bigint AS reentered_id
FROM (SELECT id, queue, state, job, run_at, NULL::timestamptz AS ended_at, id AS pack FROM braid.deferred_jobs
      UNION ALL SELECT b.id + i, (b.job).queue, 'blocked', braid.unpack_blocked(b, i), NULL, NULL, b.id
                FROM braid.blocked_jobs b, generate_series(0, b.size - 1) i
      UNION ALL SELECT id, queue, 'dead', job, NULL, died_at, id FROM braid.dlq_entries
      UNION ALL SELECT id, (job).queue, state, job, NULL, ended_at, id FROM braid.finished_jobs) s;

CREATE OR REPLACE FUNCTION braid.find_side_job(p_id bigint) RETURNS SETOF braid.lane_jobs LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM braid.side_jobs j WHERE j.pack IN (p_id, p_id / 100 * 100) AND j.id = p_id;
END;

CREATE OR REPLACE FUNCTION braid.find_job(p_id bigint) RETURNS SETOF braid.lane_jobs LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM braid.lane_jobs j WHERE j.pack = p_id / 100 * 100 AND j.id = p_id AND j.reentered_id IS NULL
  UNION ALL SELECT * FROM braid.lane_jobs j WHERE j.reentered_id = p_id
  UNION ALL SELECT * FROM braid.find_side_job(p_id);
END;

CREATE OR REPLACE FUNCTION braid.job_info(j braid.lane_jobs) RETURNS braid.job_details LANGUAGE sql IMMUTABLE
RETURN ROW(j.id, j.queue, j.kind, (j.job).args, (j.job).key, (j.job).priority,
           coalesce(CASE WHEN j.state <> 'scheduled' THEN (j.job).shard END, -1),
           CASE WHEN braid.lane_priority(j.lane) > 0 THEN j.lane_seq ELSE 0 END, j.state, j.attempt, (j.job).max_attempts,
           coalesce(date_part('epoch', (j.job).timeout) * 1e6, 0), (j.job).metadata, (j.job).errors,
           (j.job).enqueued_at, j.run_at, j.ended_at)::braid.job_details;

-- A key as text; one that is not UTF-8 is shown with escapes.
CREATE OR REPLACE FUNCTION braid.key_text(p_key bytea) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN convert_from(p_key, 'UTF8');
EXCEPTION WHEN character_not_in_repertoire THEN
  RETURN encode(p_key, 'escape');
END $$;

CREATE OR REPLACE VIEW braid.jobs AS
SELECT id, queue, kind, convert_from((job).args, 'UTF8')::json AS args, (job).priority,
       braid.key_text((job).key) AS ordering_key, (job).key AS ordering_key_bytes,
       CASE WHEN state <> 'scheduled' THEN (job).shard END AS enqueue_shard, state, attempt, (job).max_attempts,
       CASE WHEN braid.lane_priority(lane) > 0 THEN lane_seq END AS lane_seq, (job).timeout, (job).metadata, (job).errors,
       (job).enqueued_at, run_at, ended_at
FROM (SELECT * FROM braid.lane_jobs UNION ALL SELECT * FROM braid.side_jobs) j;

-- Priority 0 is a strict queue's release lane.
CREATE OR REPLACE VIEW braid.lane_names AS
SELECT lane, queue, braid.lane_priority(lane) AS priority, braid.lane_shard(lane) AS enqueue_shard FROM braid.lanes;

CREATE OR REPLACE VIEW braid.queue_enqueue_heads AS
SELECT e.queue, braid.lane_priority(e.lane) AS priority, braid.lane_shard(e.lane) AS enqueue_shard, e.published_seq + 1 AS next_seq
FROM braid.lane_ends e WHERE braid.lane_priority(e.lane) > 0;

CREATE OR REPLACE VIEW braid.queue_claim_heads AS
SELECT e.queue, braid.lane_priority(e.lane) AS priority, braid.lane_shard(e.lane) AS enqueue_shard,
       coalesce(h.head_seq, e.published_seq + 1) AS claim_seq, h.published_at AS oldest_ready_at
FROM braid.lane_ends e LEFT JOIN LATERAL (SELECT * FROM braid.lane_heads h WHERE h.lane = e.lane LIMIT 1) h ON true
WHERE braid.lane_priority(e.lane) > 0;

CREATE OR REPLACE VIEW braid.ready_entries AS
SELECT r.slot, l.queue, l.priority, l.enqueue_shard, r.first_seq + j.ordinal AS lane_seq, j.job_id, r.published_at
FROM braid.lane_names l JOIN braid.ranges r USING (lane),
     LATERAL (SELECT * FROM braid.packed_jobs j WHERE j.slot = r.slot AND j.pack = r.pack OFFSET 0) j;

CREATE OR REPLACE VIEW braid.lease_claims AS
SELECT c.slot, l.queue, l.priority, l.enqueue_shard, c.first_seq, c.last_seq, c.worker, c.claimed_at, c.expires_at
FROM braid.lane_names l JOIN braid.receipts c USING (lane) WHERE c.token IS NOT NULL;

-- It does not call entries, which would read the tables with the reader's own rights.
CREATE OR REPLACE VIEW braid.done_entries AS
SELECT o.slot, l.queue, l.priority, l.enqueue_shard, o.lane_seq,
       (SELECT coalesce(p.job_id, p.id + o.lane_seq - r.first_seq)
        FROM (SELECT * FROM braid.ranges r WHERE r.slot = o.slot AND r.lane = o.lane AND r.last_seq >= o.lane_seq
              ORDER BY r.last_seq LIMIT 1) r
        JOIN braid.packs p ON p.slot = r.slot AND p.id = r.pack WHERE r.first_seq <= o.lane_seq) AS job_id,
       o.outcome::text, o.ended_at
FROM braid.lane_names l JOIN braid.outcomes o USING (lane);

-- Exact, from one snapshot. It reads every range and outcome that the queue has in the ring.
CREATE OR REPLACE FUNCTION braid.count_jobs(p_queue text) RETURNS TABLE (state text, jobs bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT n.state, sum(n.jobs)::bigint FROM (
    SELECT n.* FROM braid.lane_cursors c, LATERAL (
      SELECT unnest(ARRAY['ready', 'running', 'completed', 'cancelled']) AS state,
             unnest(ARRAY[r.ahead - o.ahead, r.entries - r.ahead - (o.entries - o.ahead), o.completed, o.cancelled]) AS jobs
      FROM (SELECT coalesce(sum(r.last_seq - r.first_seq + 1), 0) AS entries,
                   coalesce(sum(greatest(r.last_seq - greatest(r.first_seq - 1, c.claimed_seq), 0)), 0) AS ahead
            FROM braid.ranges r WHERE r.lane = c.lane) r,
           (SELECT count(*) AS entries, count(*) FILTER (WHERE o.lane_seq > c.claimed_seq) AS ahead,
                   count(*) FILTER (WHERE o.outcome = 'completed') AS completed,
                   count(*) FILTER (WHERE o.outcome = 'cancelled') AS cancelled
            FROM braid.outcomes o WHERE o.lane = c.lane) o) n
    WHERE c.queue = p_queue
    UNION ALL SELECT d.state, count(*) FROM braid.deferred_jobs d WHERE d.queue = p_queue GROUP BY d.state
    UNION ALL SELECT 'blocked', sum(b.size) FROM braid.blocked_jobs b WHERE b.queue_id = braid.queue_id(p_queue)
    UNION ALL SELECT 'dead', count(*) FROM braid.dlq_entries d WHERE d.queue = p_queue
    UNION ALL SELECT f.state, count(*) FROM braid.finished_jobs f WHERE (f.job).queue = p_queue GROUP BY f.state) n
  GROUP BY n.state HAVING sum(n.jobs) > 0;
END;

-- Whether any of these queues has a job that is ready or running, or about to be released.
-- Volatile, to take its snapshot after any prune that it waits for: an older one would find the slot empty.
CREATE OR REPLACE FUNCTION braid.is_busy(p_queues text[]) RETURNS boolean LANGUAGE sql VOLATILE
RETURN EXISTS (SELECT FROM braid.lane_heads h WHERE h.queue = ANY (p_queues))
    OR EXISTS (SELECT FROM unnest(p_queues) queue, braid.key_releases r WHERE r.queue_id = braid.queue_id(queue))
    OR EXISTS (SELECT FROM unnest(p_queues) queue, braid.key_holders h
               WHERE h.queue_id = braid.queue_id(queue.queue)
                 AND NOT EXISTS (SELECT FROM braid.queue_meta m WHERE m.queue = queue.queue AND m.strict))
    OR EXISTS (SELECT FROM braid.lanes l,
                      LATERAL (SELECT * FROM braid.receipts c WHERE c.lane = l.lane ORDER BY c.last_seq DESC OFFSET 0) c,
                      braid.ended_between(c.slot, c.lane, c.first_seq, c.last_seq) e
               WHERE l.queue = ANY (p_queues) AND e.ended < c.size);
