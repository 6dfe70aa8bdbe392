-- The producer's half of an enqueue: a pack is written with no place, and stamped as its commit begins.
-- Keeps: NoLoss, NoDeadlock.  Locks: none.
-- Why:   PL/pgSQL prepares each expression anew in every transaction, which is most of what a single
--        job costs. So these use few.

-- Appends a pack to the ring. began_at asks for the trigger, which so leaves alone the rows that are
-- restored or replicated, and a release lane's.
-- Action: Write.
CREATE OR REPLACE FUNCTION braid.write_pack(
  p_slot smallint, p_id bigint, p_lane bigint, p_queue text, p_priority integer, p_shard integer, p_width integer, p_options jsonb,
  p_args bytea, p_arg_ends integer[], p_keys bytea, p_key_ends integer[], p_key_hashes integer[], p_job_ids bigint[] DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.packs (id, lane, enqueued_at, began_at, slot, size, priority, shard, width, queue, options,
                           args, arg_ends, keys, key_ends, key_hashes, job_ids)
  VALUES (p_id, p_lane, braid.now(), CASE WHEN braid.lane_priority(p_lane) > 0 THEN transaction_timestamp() END, p_slot,
          cardinality(p_arg_ends), p_priority, p_shard, p_width, p_queue, p_options, p_args, p_arg_ends, p_keys, p_key_ends, p_key_hashes, p_job_ids);
  RETURN p_id;
END $$;

-- Action: Stamp.  Keeps: LaneFIFO.
-- Why:    drawn at the call, the stamp of a transaction that then waits for another's row would be the lower.
-- Runs:   at any isolation level. It reads no table, so SERIALIZABLE producers do not conflict.
CREATE OR REPLACE FUNCTION braid.stamp() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO braid.arrivals (lane_group, stamp, xid, began_at, stamped_at, lane, pack, slot)
  VALUES (braid.lane_group(NEW.lane), nextval('braid.stamps'), pg_current_xact_id(), NEW.began_at, braid.now(),
          NEW.lane, NEW.id, NEW.slot);
  IF braid.may_wake(NEW.lane) THEN
    PERFORM braid.wake(NEW.queue, braid.lane_queue(NEW.lane));
  END IF;
  RETURN NULL;
END $$;

-- A constraint trigger cannot be replaced, and creating one stops producers, so it is done only if need be.
DO $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = 'braid.packs'::regclass AND t.tgname = 'stamp') THEN
    CREATE CONSTRAINT TRIGGER stamp AFTER INSERT ON braid.packs
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.began_at = transaction_timestamp())
    EXECUTE FUNCTION braid.stamp();
  END IF;
  -- Or session_replication_role = replica would turn it off.
  IF EXISTS (SELECT FROM pg_trigger t WHERE t.tgfoid = 'braid.stamp'::regproc AND t.tgenabled <> 'A') THEN
    ALTER TABLE braid.packs ENABLE ALWAYS TRIGGER stamp;
  END IF;
END $$;
