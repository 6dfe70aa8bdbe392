-- Notes the rows that the engine writes for the queue q, and the few steps that rows do not tell apart.

CREATE FUNCTION record.row() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  r jsonb := to_jsonb(CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END) - 'job';
BEGIN
  IF coalesce(braid.lane_queue((r->>'lane')::bigint) = braid.queue_id('q'), r->>'queue' = 'q', true) THEN
    INSERT INTO record.kept VALUES (record.note(TG_ARGV[0], r));
  END IF;
  RETURN NULL;
END $$;

CREATE TRIGGER record AFTER INSERT ON braid.packs FOR EACH ROW EXECUTE FUNCTION record.row('pack');
-- Triggers fire in the order of their names, so these two are on either side of the stamp's being drawn.
CREATE CONSTRAINT TRIGGER record_before_stamp AFTER INSERT ON braid.packs DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.began_at = transaction_timestamp()) EXECUTE FUNCTION record.row('stamping');
CREATE TRIGGER record AFTER INSERT ON braid.arrivals FOR EACH ROW EXECUTE FUNCTION record.row('stamped');
CREATE TRIGGER record AFTER INSERT ON braid.ranges FOR EACH ROW EXECUTE FUNCTION record.row('range');
CREATE TRIGGER record AFTER INSERT ON braid.receipts FOR EACH ROW EXECUTE FUNCTION record.row('receipt');
CREATE TRIGGER record AFTER INSERT ON braid.outcomes FOR EACH ROW EXECUTE FUNCTION record.row('outcome');
CREATE TRIGGER record AFTER INSERT OR UPDATE ON braid.leases FOR EACH ROW EXECUTE FUNCTION record.row('lease');
CREATE TRIGGER record AFTER DELETE ON braid.deferred_jobs FOR EACH ROW EXECUTE FUNCTION record.row('undeferred');
CREATE TRIGGER record AFTER INSERT ON braid.dlq_entries FOR EACH ROW EXECUTE FUNCTION record.row('dead');
CREATE TRIGGER record AFTER INSERT ON braid.finished_jobs FOR EACH ROW EXECUTE FUNCTION record.row('finished');
CREATE TRIGGER record AFTER UPDATE ON braid.queue_meta FOR EACH ROW
WHEN (NEW.enqueue_shards <> OLD.enqueue_shards) EXECUTE FUNCTION record.row('width');

-- Notes what a slot holds, and the lanes' floors.
CREATE FUNCTION record.slot() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  v_slot integer := coalesce(TG_ARGV[1]::integer, (to_jsonb(NEW)->>'slot')::integer);
BEGIN
  INSERT INTO record.kept VALUES (record.note(TG_ARGV[0], jsonb_build_object(
    'slot', v_slot,
    'ranges', (SELECT jsonb_agg(r) FROM braid.ranges r WHERE r.slot = v_slot AND braid.lane_queue(r.lane) = braid.queue_id('q')),
    'lanes', (SELECT jsonb_agg(l) FROM braid.lanes l WHERE l.queue = 'q'))));
  RETURN NULL;
END $$;

CREATE TRIGGER record_seal AFTER UPDATE ON braid.slots FOR EACH ROW
WHEN (OLD.sealed_packs IS NULL AND NEW.sealed_packs IS NOT NULL) EXECUTE FUNCTION record.slot('sealed');
CREATE TRIGGER record_unseal AFTER UPDATE ON braid.slots FOR EACH ROW
WHEN (OLD.sealed_packs IS NOT NULL AND NEW.sealed_packs IS NULL) EXECUTE FUNCTION record.row('unsealed');
CREATE TRIGGER record_prune BEFORE TRUNCATE ON braid.ranges_0 EXECUTE FUNCTION record.slot('truncated', 0);
CREATE TRIGGER record_prune BEFORE TRUNCATE ON braid.ranges_1 EXECUTE FUNCTION record.slot('truncated', 1);
CREATE TRIGGER record_prune BEFORE TRUNCATE ON braid.ranges_2 EXECUTE FUNCTION record.slot('truncated', 2);
CREATE TRIGGER record_prune BEFORE TRUNCATE ON braid.ranges_3 EXECUTE FUNCTION record.slot('truncated', 3);

CALL record.set_aside('place');
CREATE OR REPLACE FUNCTION braid.place(p_queue_id bigint, p_most integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_began bigint := nextval('record.ticks');
  v_more  boolean := record.place(p_queue_id, p_most);
BEGIN
  PERFORM record.note('placed', jsonb_build_object('began', v_began, 'more', v_more));
  RETURN v_more;
END $$;

CALL record.set_aside('next_run');
CREATE OR REPLACE FUNCTION braid.next_run(p_lane bigint, p_mode double precision[], p_want integer, p_max_bytes integer) RETURNS braid.run
LANGUAGE plpgsql AS $$
DECLARE
  v_run braid.run := record.next_run(p_lane, p_mode, p_want, p_max_bytes);
BEGIN
  PERFORM record.note('held') WHERE v_run.stop = 'held';
  RETURN v_run;
END $$;

CALL record.set_aside('rotate');
CREATE OR REPLACE FUNCTION braid.rotate() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_rotated boolean := record.rotate();
BEGIN
  PERFORM record.note('rotated', jsonb_build_object('slot', braid.current_slot())) WHERE v_rotated;
  RETURN v_rotated;
END $$;

CALL record.set_aside('move_packs');
CREATE OR REPLACE FUNCTION braid.move_packs(p_slot integer, p_to integer, p_packs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM record.note('carrying');
  PERFORM record.move_packs(p_slot, p_to, p_packs);
  INSERT INTO record.kept VALUES (record.note('carried', jsonb_build_object('slot', p_slot, 'to', p_to)));
END $$;

-- A producer that sets record.slot acts as one that has stalled since that slot was current.
CALL record.set_aside('current_slot');
CREATE OR REPLACE FUNCTION braid.current_slot() RETURNS smallint LANGUAGE sql VOLATILE
RETURN coalesce(nullif(current_setting('record.slot', true), '')::smallint, record.current_slot());

-- Holds up a commit that has its stamps until a placer has passed them by, or for so many pauses.
CREATE PROCEDURE record.dawdle(p_pauses integer) LANGUAGE plpgsql AS $$
BEGIN
  FOR i IN 1..p_pauses LOOP
    PERFORM pg_sleep(0.005);
    EXIT WHEN EXISTS (SELECT FROM braid.bookmarks b WHERE b.stamp > currval('braid.stamps') AND b.lane_group = braid.lane_group(braid.lane_id('q', 2, 0)));
  END LOOP;
  PERFORM record.note('tick');
END $$;
