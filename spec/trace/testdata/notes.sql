-- Lets a test's own copy of the engine tell its client what it does, on one clock for all sessions.
CREATE SCHEMA record;

-- Unlogged, so that a tick gives no transaction an id, which a placer must not have yet.
CREATE UNLOGGED SEQUENCE record.ticks;

-- A notice outlives a rollback. The notes of writes that did not are listed here.
CREATE UNLOGGED TABLE record.kept (tick bigint NOT NULL);

-- The pauses stretch transactions, so that they overlap on any machine.
CREATE FUNCTION record.note(what text, details jsonb DEFAULT '{}') RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  v_tick bigint := nextval('record.ticks');
BEGIN
  RAISE INFO '%', details || jsonb_build_object('what', what, 'tick', v_tick, 'tx', transaction_timestamp(), 'statement', statement_timestamp());
  IF what <> 'tick' AND random() < 0.25 THEN
    PERFORM pg_sleep(random() * 0.006);
  END IF;
  RETURN v_tick;
END $$;

-- Copies one of the engine's functions, as it is now, so that a wrapper can take its name.
CREATE PROCEDURE record.set_aside(name text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE replace(pg_get_functiondef(('braid.' || name)::regproc), 'FUNCTION braid.', 'FUNCTION record.');
END $$;

-- The start of a step also shows that the session's last transaction has ended.
CALL record.set_aside('open_step');
CREATE OR REPLACE FUNCTION braid.open_step() RETURNS text LANGUAGE sql
RETURN record.note('tick') || record.open_step();
