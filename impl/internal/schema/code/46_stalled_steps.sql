CREATE OR REPLACE FUNCTION braid.stall_limit() RETURNS interval LANGUAGE sql STABLE
RETURN interval '10 seconds';

-- Ends the sessions whose step holds locks and has waited that long for its COMMIT, and counts them.
-- Why: the server runs no timer between two messages of one round trip. A step marks its statements,
--      so that no application's session is taken for one. Only sessions that this role may see and signal can be ended.
CREATE OR REPLACE FUNCTION braid.end_stalled_steps() RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_ended integer := 0;
  s       record;
BEGIN
  FOR s IN
    SELECT a.pid, a.backend_xid FROM pg_stat_get_activity(NULL) a
    WHERE a.state = 'active' AND a.wait_event = 'ClientRead' AND starts_with(a.query, '/* braid step */')
      AND a.datid = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database())
      AND a.state_change < clock_timestamp() - braid.stall_limit() -- the clock that the server's own times are on
  LOOP
    -- One that holds nothing may be sending its arguments over a slow link.
    CONTINUE WHEN s.backend_xid IS NULL AND NOT EXISTS (SELECT FROM pg_locks l WHERE l.pid = s.pid AND l.locktype = 'advisory');
    BEGIN
      v_ended := v_ended + pg_terminate_backend(s.pid)::integer;
    EXCEPTION WHEN insufficient_privilege THEN
      NULL;
    END;
  END LOOP;
  RETURN v_ended;
END $$;
