-- A periodic job is a schedule that workers list. Of those that list one name, the live worker that started
-- last says what it is, and any of them fires it. A stored schedule of that name goes before them all.

-- Whether a schedule is this worker's to define. One that is starting is the last to have started.
CREATE OR REPLACE FUNCTION braid.yields_to(s braid.timetable, p_worker text, p_starting boolean) RETURNS boolean LANGUAGE sql VOLATILE
RETURN s.cron IS NULL OR s.listed_by IS NOT NULL AND (p_starting OR NOT EXISTS (
  SELECT FROM braid.live_workers w
  WHERE w.name = s.listed_by AND w.started_at >= (SELECT me.started_at FROM braid.workers me WHERE me.name = p_worker)));

-- Returns whether the schedule is now as the worker lists it. Workers call it at their start, and then from time to time.
-- Why: a name that was left out is only the job's kind, which two jobs may share by accident.
CREATE OR REPLACE FUNCTION braid.list_periodic(
  p_name text, p_cron text, p_zone text, p_queue text, p_priority integer, p_key bytea, p_args bytea, p_options jsonb, p_conditions jsonb,
  p_worker text, p_starting boolean, p_unnamed boolean)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s braid.timetable := (SELECT t FROM braid.timetable t WHERE t.name = p_name);
BEGIN
  IF braid.yields_to(s, p_worker, p_starting) THEN
    s := braid.lock_schedule(p_name);
  END IF;
  IF NOT braid.yields_to(s, p_worker, p_starting) THEN
    RETURN (s.cron, s.zone, s.queue, s.priority, s.key, s.args, s.options) = (p_cron, p_zone, p_queue, p_priority, p_key, p_args, p_options);
  END IF;
  IF p_starting AND p_unnamed AND (s.queue, s.key, s.args) <> (p_queue, p_key, p_args)
     AND EXISTS (SELECT FROM braid.live_workers w WHERE w.name = s.listed_by) THEN
    RAISE invalid_parameter_value USING MESSAGE = format(
      'worker %s lists another job of this kind; give this one a Name of its own, or the Name %s if it replaces that one',
      to_json(s.listed_by), to_json(p_name));
  END IF;
  PERFORM braid.put_schedule(
    p_name => p_name, p_cron => p_cron, p_zone => p_zone, p_queue => p_queue, p_priority => p_priority, p_key => p_key, p_args => p_args,
    p_options => p_options, p_conditions => p_conditions, p_listed_by => p_worker);
  RETURN true;
END $$;
