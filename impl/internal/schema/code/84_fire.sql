-- Turning ticks into jobs. p_listed names the caller's periodic jobs; stored schedules are everyone's.

-- Whether a schedule is due, and how soon another will be. It reads the two ends of an index.
CREATE OR REPLACE FUNCTION braid.next_firing(p_listed text[], OUT due boolean, OUT next_due_us bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_now timestamptz := braid.now();
BEGIN
  SELECT coalesce(bool_or(d.due_at <= v_now), false), ceil(date_part('epoch', min(d.due_at) FILTER (WHERE d.due_at > v_now) - v_now) * 1e6)
  INTO due, next_due_us
  FROM (SELECT t.due_at FROM braid.timetable t WHERE t.name = ANY (p_listed)
        UNION ALL
        (SELECT t.due_at FROM braid.timetable t WHERE t.listed_by IS NULL ORDER BY t.due_at LIMIT 1)
        UNION ALL
        (SELECT t.due_at FROM braid.timetable t WHERE t.listed_by IS NULL AND t.due_at > v_now ORDER BY t.due_at LIMIT 1)) d;
END $$;

-- Enqueues a job for the latest tick of up to p_limit schedules, and returns a row for each. One whose job fails
-- keeps its tick, is marked with the fault and is put off for ten seconds; one that would wait goes behind the others.
-- Actions: LockTick, Fire.  Keeps: TickOnce, NoDeadlock.
-- Locks: the schedules' rows, skipping those that are taken; then a producer's. A caller may hold a unique job's
--        row and want one of these, so all the waits of a batch together are shorter than a deadlock takes to find.
CREATE OR REPLACE FUNCTION braid.fire_schedules(p_listed text[], p_limit integer)
RETURNS TABLE (name text, queue text, outcome text, fault text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
DECLARE
  v_now    timestamptz := braid.now();
  v_names  text[];
  v_times  text[]; -- what v_ticks was worked out from, which the next schedule may share
  v_ticks  record;
  v_answer bigint;
  s        braid.timetable;
BEGIN
  v_names := ARRAY(SELECT t.name FROM braid.timetable t WHERE t.name = ANY (p_listed) AND t.listed_by IS NOT NULL AND t.due_at <= v_now
                   ORDER BY t.due_at LIMIT p_limit FOR UPDATE SKIP LOCKED);
  v_names := v_names || ARRAY(SELECT t.name FROM braid.timetable t WHERE t.listed_by IS NULL AND t.due_at <= v_now
                              ORDER BY t.due_at LIMIT p_limit - cardinality(v_names) FOR UPDATE SKIP LOCKED);
  FOR s IN SELECT * FROM braid.timetable t WHERE t.name = ANY (v_names) ORDER BY t.next_tick, t.cron, t.zone, t.name LOOP
    name := s.name;
    queue := s.queue;
    BEGIN
      IF v_times IS DISTINCT FROM ARRAY[s.cron, s.zone, extract(epoch FROM s.next_tick)::text] THEN
        v_ticks := braid.ticks(s.cron, s.zone, s.next_tick, v_now);
        v_times := ARRAY[s.cron, s.zone, extract(epoch FROM s.next_tick)::text];
      END IF;
      PERFORM set_config('lock_timeout', CASE WHEN s.conditions IS NULL THEN '0' ELSE (750 / p_limit)::text END, true);
      v_answer := braid.enqueue_job(
        p_queue => s.queue, p_priority => s.priority, p_pick => coalesce(s.key_hash, braid.any_rotor()),
        p_options => jsonb_build_array(s.options || jsonb_build_object('metadata',
          jsonb_build_object('tick', to_char(v_ticks.latest AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')) || coalesce(s.options -> 'metadata', '{}'))),
        p_conditions => s.conditions, p_args => s.args, p_key => s.key);
      UPDATE braid.timetable t
      SET last_tick = v_ticks.latest, last_job = v_answer / 100, next_tick = v_ticks.next, due_at = v_ticks.next, fault = NULL
      WHERE t.name = s.name;
      outcome := CASE v_answer % 100 WHEN 99 THEN 'duplicate' ELSE 'enqueued' END;
      fault := '';
    EXCEPTION WHEN OTHERS THEN
      outcome := CASE SQLSTATE WHEN '55P03' THEN 'waiting' ELSE 'failed' END;
      fault := CASE outcome WHEN 'waiting' THEN 'an open transaction holds what its job needs, such as its unique key' ELSE SQLERRM END;
      UPDATE braid.timetable t
      SET fault = fire_schedules.fault, due_at = v_now + CASE outcome WHEN 'waiting' THEN interval '0' ELSE interval '10 seconds' END
      WHERE t.name = s.name;
    END;
    RETURN NEXT;
  END LOOP;
END $$;
