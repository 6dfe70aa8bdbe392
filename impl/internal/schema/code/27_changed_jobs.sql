-- How Braid's steps learn that a caller's transaction has changed a job, even before it commits.
-- A step that would start, end or move a job asks here, once it has written what a caller would wait for.
-- Keeps: OneOutcome, NoDeadlock.
--
-- Only a probe of the primary key of changes sees an open change, and it costs a millisecond. So a caller also
-- shares two advisory locks, as flags: its job's queue's, and one of a few that all jobs share.

-- False until a change is first written, committed or not, and again once vacuum finds none.
CREATE OR REPLACE FUNCTION braid.may_have_changes() RETURNS boolean LANGUAGE sql VOLATILE
RETURN pg_relation_size('braid.changes', 'main') > 0;

CREATE OR REPLACE FUNCTION braid.queue_flag(p_queue_id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN braid.queue_lock_key(p_queue_id) + 1;

-- A lock for each job would fill PostgreSQL's lock table. 127 has no factor in common with a pack's 100 ids.
CREATE OR REPLACE FUNCTION braid.job_flag(p_id bigint) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN braid.lock_number(100 + (p_id % 127)::integer);

-- Here and below, the flags are tried before the rows are read, since a commit shows its rows before it drops
-- its locks. The inner block is rolled back to let go at once.
CREATE OR REPLACE FUNCTION braid.queue_has_changes(p_queue_id bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_flagged boolean;
BEGIN
  v_flagged := NOT pg_try_advisory_xact_lock(braid.queue_flag(p_queue_id));
  RAISE no_data_found;
EXCEPTION WHEN no_data_found THEN
  RETURN v_flagged OR EXISTS (SELECT FROM braid.changes c WHERE c.queue_id = p_queue_id);
END $$;

-- Returns 'committed' or 'open' if a job has a change, or null. With p_waits, it waits for an open one to end.
-- Runs: at any isolation level. A snapshot that misses a committed change gets 40001.
CREATE OR REPLACE FUNCTION braid.probe_change(p_id bigint, p_waits boolean) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_context text;
BEGIN
  LOOP
    BEGIN
      PERFORM set_config('lock_timeout', '1ms', true) WHERE NOT p_waits;
      INSERT INTO braid.changes (job_id) VALUES (p_id) ON CONFLICT DO NOTHING;
      RAISE no_data_found;
    EXCEPTION
      WHEN no_data_found THEN
        RETURN CASE WHEN NOT FOUND THEN 'committed' END;
      WHEN lock_not_available THEN
        GET STACKED DIAGNOSTICS v_context = PG_EXCEPTION_CONTEXT;
        IF p_waits THEN
          RAISE;
        -- In any language, a wait for a row names its place. Another wait, as to extend the table, says nothing of the job.
        ELSIF split_part(v_context, E'\n', 1) ~ '[(][0-9]+, ?[0-9]+[)]' THEN
          RETURN 'open';
        END IF;
    END;
  END LOOP;
END $$;

-- Those of some jobs that have a change.
-- Actions: TryFlags, FindChange.
CREATE OR REPLACE FUNCTION braid.changes_of(p_ids bigint[]) RETURNS TABLE (job_id bigint, is_open boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_flags integer[];
  v_open  bigint[];
BEGIN
  BEGIN
    v_flags := ARRAY(SELECT f.flag FROM (SELECT DISTINCT braid.job_flag(id) AS flag FROM unnest(p_ids) id) f
                     WHERE NOT pg_try_advisory_xact_lock(braid.lock_space(), f.flag));
    RAISE no_data_found;
  EXCEPTION WHEN no_data_found THEN
    v_open := ARRAY(SELECT id FROM unnest(p_ids) id
                    WHERE CASE WHEN braid.job_flag(id) = ANY (v_flags) THEN braid.probe_change(id, p_waits => false) = 'open' END);
  END;
  RETURN QUERY
  SELECT j.id, bool_and(j.is_open)
  FROM (SELECT unnest(v_open), true UNION ALL SELECT c.job_id, false FROM braid.changes c WHERE c.job_id = ANY (p_ids)) j(id, is_open)
  GROUP BY j.id;
END $$;

-- Raises BR003 if any of these jobs has a change, and lists them in its detail. The client tries again,
-- without them or later.
-- Action: Yield.
CREATE OR REPLACE FUNCTION braid.yield_to_changes(p_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_detail json;
BEGIN
  IF braid.may_have_changes() THEN
    SELECT json_build_object('open', array_agg(c.job_id) FILTER (WHERE c.is_open), 'committed', array_agg(c.job_id) FILTER (WHERE NOT c.is_open))
    INTO v_detail FROM braid.changes_of(p_ids) c HAVING count(*) > 0;
  END IF;
  IF v_detail IS NOT NULL THEN
    RAISE SQLSTATE 'BR003' USING MESSAGE = 'a caller''s transaction has changed the job', DETAIL = v_detail::text;
  END IF;
END $$;

-- The same for runs of entries, whose outcomes this transaction has written.
-- Action: WriteOutcome, which comes just before it.
CREATE OR REPLACE FUNCTION braid.yield_entries(p_lanes bigint[], p_firsts bigint[], p_lasts bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF EXISTS (SELECT FROM (SELECT DISTINCT braid.lane_queue(lane) AS id FROM unnest(p_lanes) lane) q WHERE braid.queue_has_changes(q.id)) THEN
    PERFORM braid.yield_to_changes(array_agg(e.job_id))
    FROM unnest(p_lanes, p_firsts, p_lasts) l(lane, first_seq, last_seq), braid.entry_keys(l.lane, l.first_seq, l.last_seq) e;
  END IF;
END $$;

-- The same for CompleteTx. It waits before it writes its outcome, and not after, when the caller may be waiting for that.
-- An old snapshot can learn of a committed change only from the probe. It spares one job the cost of changes_of.
CREATE OR REPLACE FUNCTION braid.yield_in_tx(p_id bigint, p_waits boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_flagged boolean;
BEGIN
  BEGIN
    v_flagged := NOT pg_try_advisory_xact_lock(braid.lock_space(), braid.job_flag(p_id));
    RAISE no_data_found;
  EXCEPTION WHEN no_data_found THEN
    IF NOT v_flagged AND p_waits THEN
      RETURN;
    END IF;
  END;
  IF NOT (v_flagged OR braid.has_one_snapshot()) THEN
    IF NOT EXISTS (SELECT FROM braid.changes c WHERE c.job_id = p_id) THEN
      RETURN;
    END IF;
  END IF;
  CASE braid.probe_change(p_id, p_waits)
    WHEN 'committed' THEN RAISE SQLSTATE 'BR001' USING MESSAGE = 'the lease is lost';
    WHEN 'open' THEN RAISE serialization_failure USING MESSAGE = 'another transaction has just changed the job; retry the transaction';
    ELSE NULL;
  END CASE;
END $$;

CREATE OR REPLACE FUNCTION braid.has_one_snapshot() RETURNS boolean LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') IN ('repeatable read', 'serializable');

-- Keeps from its worker each job of a run that has a change, and returns how many. One that was only edited gets its
-- edit, and goes on. The rest are snoozed, for longer each time, so that a long transaction's are not probed without end.
-- Action: SetAside.
-- Locks:  the caller holds the queue's, and has let a strict key's job through, so that no follower can pass it.
CREATE OR REPLACE FUNCTION braid.hold_changed(p_lane bigint, p_first bigint, p_last bigint) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_ids    bigint[];
  v_seqs   bigint[];
  v_held   integer := 0;
  v_change record;
  e        record;
  j        braid.job_record;
BEGIN
  IF NOT braid.queue_has_changes(braid.lane_queue(p_lane)) THEN
    RETURN 0;
  END IF;
  SELECT array_agg(k.job_id), array_agg(k.lane_seq) INTO v_ids, v_seqs FROM braid.entry_keys(p_lane, p_first, p_last) k
  WHERE k.lane_seq NOT IN (SELECT o.lane_seq FROM braid.outcomes o WHERE o.lane = p_lane AND o.lane_seq BETWEEN p_first AND p_last);
  FOR v_change IN SELECT c.job_id, v_seqs[array_position(v_ids, c.job_id)] AS seq FROM braid.changes_of(v_ids) c ORDER BY 2 LOOP
    DELETE FROM braid.changes c WHERE c.job_id = (
      SELECT k.job_id FROM braid.changes k WHERE k.job_id = v_change.job_id AND k.state IN ('ready', 'blocked') FOR UPDATE SKIP LOCKED)
    RETURNING c.job INTO e;
    IF FOUND THEN
      PERFORM braid.rewrite_entry(p_lane, v_change.seq, e.job);
      CONTINUE;
    END IF;
    SELECT n.slot, n.job INTO e FROM braid.entries(p_lane, v_change.seq, v_change.seq) n;
    INSERT INTO braid.outcomes (lane, lane_seq, ended_at, outcome, slot) VALUES (p_lane, v_change.seq, braid.now(), 'snoozed', e.slot);
    j := e.job;
    j.times_held := least(coalesce(j.times_held, 0) + 1, 9);
    PERFORM braid.defer(j, interval '50 milliseconds' * 2 ^ j.times_held, NULL);
    v_held := v_held + 1;
  END LOOP;
  RETURN v_held;
END $$;
