-- A unique job that replaces its twin, instead of being dropped.

-- The twin of a job that is sent alone takes its arguments, options and run time. Returns what find_twins does:
-- null if the job is to be enqueued after all, since its twin has started or has been cancelled. A twin that belongs
-- in another lane or line is cancelled here.
-- Action: Replace.
-- Locks:  the caller holds the twin's fingerprint; then hold_job's.
CREATE OR REPLACE FUNCTION braid.replace_twin(p_twins bigint[], p_new braid.job_record, p_conditions jsonb) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  c_states constant text[] := '{scheduled,ready,blocked}';
  f        braid.lane_jobs;
  j        braid.job_record;
BEGIN
  WHILE p_twins IS NOT NULL LOOP
    f := braid.hold_job(p_twins[1], c_states);
    j := f.job;
    IF f.state = ANY (c_states) THEN
      IF (j.queue, j.kind, j.priority, j.key) IS NOT DISTINCT FROM (p_new.queue, p_new.kind, p_new.priority, p_new.key) THEN
        j.args := p_new.args;
        j.metadata := p_new.metadata;
        j.timeout := p_new.timeout;
        j.max_attempts := p_new.max_attempts;
        j.default_attempts := p_new.default_attempts;
        PERFORM braid.write_change(f, j, braid.run_time(p_conditions, braid.now(), j.enqueued_at));
        EXIT;
      END IF;
      PERFORM braid.write_change(f, j, NULL);
    END IF;
    PERFORM braid.disown_fingerprint(p_twins[1]);
    p_twins := braid.find_twins(p_new.queue, p_conditions -> 'unique', p_new.id);
  END LOOP;
  RETURN p_twins;
END $$;
