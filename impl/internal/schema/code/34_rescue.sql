-- Taking leases away.

-- Gives a lease row to each unfinished entry of a receipt that has expired, so that every
-- receipt is examined once and rescue need look only at leases.
-- Actions: FindExpired, ListOpen, Sweep.  A lane's receipts commit in place order, so none can appear behind its mark.
CREATE OR REPLACE FUNCTION braid.sweep() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now timestamptz := braid.now();
  v_due record;
BEGIN
  PERFORM braid.lock_maintenance();
  PERFORM braid.enter_gate();
  FOR v_due IN
    -- Only the lanes that have receipts, so that those which only wait cost nothing.
    WITH RECURSIVE claimed (lane) AS (
      SELECT -1::bigint
      UNION ALL
      SELECT n.lane FROM claimed, LATERAL (SELECT c.lane FROM braid.receipts c WHERE c.lane > claimed.lane ORDER BY c.lane LIMIT 1) n)
    SELECT l.lane, mark.last_seq AS swept_seq, expired.last_seq, expired.slot
    FROM claimed l,
         LATERAL (SELECT coalesce(max(s.last_seq), 0) AS last_seq FROM braid.sweeps s WHERE s.lane = l.lane) mark,
         LATERAL (SELECT c.last_seq, c.slot FROM braid.receipts c
                  WHERE c.lane = l.lane AND c.last_seq > mark.last_seq AND c.expires_at <= v_now AND c.token IS NOT NULL
                  ORDER BY c.last_seq DESC LIMIT 1) expired
    ORDER BY l.lane
  LOOP
    INSERT INTO braid.leases (lane, lane_seq, job_id, expires_at)
    SELECT c.lane, e.lane_seq, e.job_id, c.expires_at
    FROM (SELECT * FROM braid.receipts c
          WHERE c.lane = v_due.lane AND c.last_seq > v_due.swept_seq AND c.last_seq <= v_due.last_seq
            AND c.size > (SELECT e.ended FROM braid.ended_between(c.slot, c.lane, c.first_seq, c.last_seq) e)
          OFFSET 0) c,
         braid.open_entries(c.lane, c.first_seq, c.last_seq) e
    ORDER BY e.lane_seq
    ON CONFLICT DO NOTHING;
    INSERT INTO braid.sweeps (lane, last_seq, slot) VALUES (v_due.lane, v_due.last_seq, v_due.slot);
  END LOOP;
END $$;

-- Sends rescued jobs to the tail of their shards, or buries those with no attempt left.
CREATE OR REPLACE FUNCTION braid.return_rescued(p_jobs braid.job_record[]) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.bury(ARRAY(SELECT j FROM unnest(p_jobs) j WHERE j.attempts >= j.max_attempts));
  PERFORM braid.reenter(ARRAY(SELECT j FROM unnest(p_jobs) j WHERE j.attempts < j.max_attempts), 'shard');
  RETURN ARRAY(SELECT j.id FROM unnest(p_jobs) j);
END $$;

-- Ends the attempts of expired leases, whose rows the caller has locked.
-- Actions: DropLease, RescueLease, GiveWay.  Keeps: NoLoss, OneOutcome, Drains.
CREATE OR REPLACE FUNCTION braid.rescue(p_rows tid[]) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_lock_wait text := current_setting('lock_timeout');
  v_now       timestamptz := braid.now();
  v_jobs      braid.job_record[] := '{}';
  e           record;
BEGIN
  -- An outcome that is not yet committed belongs to a CompleteTx, which may be frozen.
  PERFORM set_config('lock_timeout', '20ms', true);
  FOR e IN
    WITH expired AS (DELETE FROM braid.leases l WHERE l.ctid = ANY (p_rows) RETURNING l.*)
    SELECT l.lane, l.lane_seq, n.slot, j.job, c.worker,
           l.expires_at >= c.expires_at + (j.job).timeout AS past_deadline
    FROM expired l, braid.open_entries(l.lane, l.lane_seq, l.lane_seq) n, braid.receipt_of(l.lane, l.lane_seq) c,
         LATERAL (SELECT braid.with_limits(n.job, k.limits) AS job
                  FROM braid.limits_of(l.lane, l.lane_seq, n.queue, n.options ->> 'kind') k OFFSET 0) j
    ORDER BY l.lane, l.lane_seq
  LOOP
    INSERT INTO braid.outcomes (lane, lane_seq, ended_at, outcome, slot)
    VALUES (e.lane, e.lane_seq, v_now, 'rescued', e.slot) ON CONFLICT DO NOTHING;
    CONTINUE WHEN NOT FOUND;
    PERFORM braid.void_callbacks(ARRAY[e.lane], ARRAY[e.lane_seq], ARRAY[e.lane_seq]);
    v_jobs := v_jobs || braid.charge_attempt(e.job, format('rescued: %s on worker %s',
      CASE WHEN e.past_deadline THEN 'its deadline passed' ELSE 'its heartbeat stopped' END, to_json(e.worker)), true);
  END LOOP;
  PERFORM set_config('lock_timeout', v_lock_wait, true);
  RETURN braid.return_rescued(v_jobs);
END $$;
