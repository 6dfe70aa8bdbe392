-- Setting, pausing and deleting schedules.
-- Keeps: TickOnce.  Locks: the schedule's row, until the caller commits.
-- Runs:  in the caller's transaction, at any isolation level. Scans are off, since one statement may
--        set very many with a plan that was made for an empty table.

-- Locks a name's row, which is made if there is none.
-- Action: LockSchedule.
CREATE OR REPLACE FUNCTION braid.lock_schedule(p_name text) RETURNS braid.timetable
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.timetable AS t (name, since) VALUES (p_name, braid.now()) ON CONFLICT (name) DO UPDATE SET since = t.since WHERE false;
  RETURN (SELECT t FROM braid.timetable t WHERE t.name = p_name);
END $$;

-- A schedule that starts now. Its row is locked, so no tick can be fired between this reading of the clock and the commit.
CREATE OR REPLACE FUNCTION braid.restarted(s braid.timetable, p_now timestamptz) RETURNS braid.timetable
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  s.since := greatest(p_now, s.last_tick); -- the clock may have been set back
  s.next_tick := (braid.ticks(s.cron, s.zone, s.since, s.since)).next;
  RETURN s;
END $$;

-- Creates or replaces a schedule whose job has been validated, and is described as for enqueue_job.
-- New times start now; with the same times, a tick that is owed stays owed.
-- Action: SetSchedule.
CREATE OR REPLACE FUNCTION braid.put_schedule(
  p_name text, p_cron text, p_zone text, p_queue text, p_priority integer, p_key bytea, p_args bytea, p_options jsonb, p_conditions jsonb,
  p_listed_by text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  s       braid.timetable;
  v_start timestamptz;
BEGIN
  IF braid.is_name(p_name) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'a schedule''s name must be 1 to 128 bytes of printable text';
  END IF;
  PERFORM braid.check_pack(p_queue, p_priority, 0, 1, p_key <> '');
  s := braid.lock_schedule(p_name);
  IF s.cron IS NULL OR (s.cron, s.zone) IS DISTINCT FROM (p_cron, p_zone) THEN
    -- A periodic job of schema 1 goes on from its last tick.
    v_start := CASE WHEN s.cron IS NULL AND p_listed_by IS NOT NULL THEN s.since ELSE braid.now() END;
    s.cron := p_cron;
    s.zone := p_zone;
    s := braid.restarted(s, v_start);
  END IF;
  s.next_tick := CASE WHEN NOT s.paused THEN s.next_tick END;
  UPDATE braid.timetable t
  SET cron = p_cron, zone = p_zone, listed_by = p_listed_by, queue = p_queue, priority = p_priority, key = p_key,
      key_hash = braid.reduced_hash(nullif(p_key, '')), args = p_args, options = p_options, conditions = p_conditions,
      since = s.since, next_tick = s.next_tick, due_at = s.next_tick, fault = NULL
  WHERE t.name = p_name;
END $$;

-- Intervals are stored as text, in the one style that every session reads alike.
CREATE OR REPLACE FUNCTION braid.set_schedule(
  name text, cron text, queue text, kind text, args json DEFAULT '{}', zone text DEFAULT 'UTC', ordering_key text DEFAULT NULL,
  priority integer DEFAULT 2, max_attempts integer DEFAULT NULL, timeout interval DEFAULT NULL, metadata jsonb DEFAULT NULL,
  delay interval DEFAULT NULL, unique_key text DEFAULT NULL, unique_until_ended boolean DEFAULT false, unique_period interval DEFAULT NULL,
  replace boolean DEFAULT false, max_wait interval DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET IntervalStyle = iso_8601 AS $$
DECLARE
  v_unique jsonb;
  v_key    bytea := coalesce(convert_to(ordering_key, 'UTF8'), '');
  v_fault  text := CASE
    WHEN braid.is_name(queue) IS NOT TRUE THEN 'a queue name must be 1 to 128 bytes of printable text'
    WHEN braid.is_name(kind) IS NOT TRUE THEN 'a kind name must be 1 to 128 bytes of printable text'
    WHEN length(v_key) > 1024 THEN format('ordering key: %s bytes is over the limit of 1024', length(v_key))
    WHEN priority NOT BETWEEN 1 AND 4 THEN format('priority must be 1 to 4, not %s', priority)
    WHEN max_attempts NOT BETWEEN 1 AND 1000000 THEN format('max_attempts must be 1 to 1000000, not %s', max_attempts)
    WHEN timeout NOT BETWEEN '1 microsecond' AND '100 years' THEN 'timeout must be positive and at most 100 years'
    WHEN delay NOT BETWEEN '0' AND '100 years' THEN 'delay must be from 0 to 100 years'
    ELSE coalesce(braid.json_fault('arguments', args::text), braid.metadata_fault(metadata))
  END;
BEGIN
  IF v_fault IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = 'braid: set_schedule: ' || v_fault;
  END IF;
  IF unique_until_ended OR replace OR num_nonnulls(unique_key, unique_period, max_wait) > 0 THEN
    v_unique := braid.unique_condition(queue, kind, args, unique_key, NULL, unique_until_ended, unique_period, replace, max_wait);
  END IF;
  PERFORM braid.put_schedule(
    p_name => name, p_cron => cron, p_zone => coalesce(zone, 'UTC'), p_queue => queue, p_priority => coalesce(priority, 2), p_key => v_key,
    p_args => convert_to(args::text, 'UTF8'),
    p_options => jsonb_strip_nulls(jsonb_build_object(
      'kind', kind, 'max_attempts', max_attempts, 'timeout_us', (extract(epoch FROM timeout) * 1e6)::bigint, 'metadata', metadata,
      'unique_until', CASE WHEN v_unique IS NULL OR unique_period IS NOT NULL THEN NULL WHEN unique_until_ended THEN 'ended' ELSE 'claimed' END)),
    p_conditions => nullif(jsonb_strip_nulls(jsonb_build_object(
      'delay', delay, 'unique', CASE WHEN v_unique IS NOT NULL THEN jsonb_build_array(v_unique) END)), '{}'));
END $$;

-- As for enqueue, the type of queue settles arguments of no stated type for json.
CREATE OR REPLACE FUNCTION braid.set_schedule(
  name text, cron text, queue braid.queue_name, kind text, args jsonb, zone text DEFAULT 'UTC', ordering_key text DEFAULT NULL,
  priority integer DEFAULT 2, max_attempts integer DEFAULT NULL, timeout interval DEFAULT NULL, metadata jsonb DEFAULT NULL,
  delay interval DEFAULT NULL, unique_key text DEFAULT NULL, unique_until_ended boolean DEFAULT false, unique_period interval DEFAULT NULL,
  replace boolean DEFAULT false, max_wait interval DEFAULT NULL)
RETURNS void LANGUAGE sql
RETURN braid.set_schedule(name, cron, queue::text, kind, args::json, zone, ordering_key, priority, max_attempts, timeout, metadata,
                          delay, unique_key, unique_until_ended, unique_period, replace, max_wait);

-- These three return whether there is such a schedule.

-- Action: PauseSchedule.
CREATE OR REPLACE FUNCTION braid.pause_schedule(name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
  UPDATE braid.timetable t SET paused = true, next_tick = NULL, due_at = NULL, fault = NULL
  WHERE t.name = pause_schedule.name AND t.cron IS NOT NULL;
  RETURN FOUND;
END $$;

-- Action: ResumeSchedule.
CREATE OR REPLACE FUNCTION braid.resume_schedule(name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  s braid.timetable;
BEGIN
  SELECT * INTO s FROM braid.timetable t WHERE t.name = resume_schedule.name FOR UPDATE;
  IF s.paused THEN
    s := braid.restarted(s, braid.now());
    UPDATE braid.timetable t SET paused = false, since = s.since, next_tick = s.next_tick, due_at = s.next_tick WHERE t.name = s.name;
  END IF;
  RETURN s.cron IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION braid.delete_schedule(name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
  DELETE FROM braid.timetable t WHERE t.name = delete_schedule.name AND t.cron IS NOT NULL;
  RETURN FOUND;
END $$;

CREATE OR REPLACE VIEW braid.schedules AS
SELECT t.name, t.cron, t.zone, t.paused, t.listed_by IS NOT NULL AS periodic, t.next_tick, t.last_tick, t.last_job, t.fault,
       t.queue, t.options ->> 'kind' AS kind, convert_from(t.args, 'UTF8')::json AS args,
       braid.key_text(nullif(t.key, '')) AS ordering_key, nullif(t.key, '') AS ordering_key_bytes, t.priority,
       (t.options -> 'max_attempts')::integer AS max_attempts, (t.options -> 'timeout_us')::bigint * interval '1 microsecond' AS timeout,
       t.options -> 'metadata' AS metadata, (t.conditions ->> 'delay')::interval AS delay,
       jsonb_typeof(t.conditions -> 'unique' -> 0) IS NOT DISTINCT FROM 'object' AS is_unique
FROM braid.timetable t WHERE t.cron IS NOT NULL;
