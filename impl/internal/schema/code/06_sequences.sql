-- Sequences live outside transactions, and logical replication does not carry them.
-- One that fell behind its data would give out places that the cursor has passed.

CREATE OR REPLACE VIEW braid.sequence_marks AS
SELECT e.lane, to_regclass(braid.lane_sequence(e.lane)) AS sequence, e.published_seq AS stored
FROM braid.lane_ends e
UNION ALL
SELECT NULL, 'braid.pack_ids'::regclass, greatest(
         (SELECT max(id) FROM braid.packs), (SELECT max(id) FROM braid.deferred_jobs),
         (SELECT max(id) FROM braid.blocked_jobs), (SELECT max(id) FROM braid.dlq_entries),
         (SELECT max(id) FROM braid.finished_jobs), (SELECT max(job_id) FROM braid.fingerprints)) / 100 * 100
UNION ALL
SELECT NULL, 'braid.stamps'::regclass, greatest(
         (SELECT max(stamp) FROM braid.ranges), (SELECT (max(stamp) + 99) / 100 FROM braid.blocked_jobs));

CREATE OR REPLACE FUNCTION braid.rotation_mark(p_slot integer) RETURNS bigint LANGUAGE sql VOLATILE
RETURN (extract(epoch FROM braid.now()) * 1000)::bigint * 4 + p_slot;

-- Moves each sequence past its data, and returns the ring's value.
-- Runs:  in any transaction. The inner block is rolled back to let go of the lock at
--        once; setval survives that.
CREATE OR REPLACE FUNCTION braid.repair_sequences() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  BEGIN
    PERFORM pg_advisory_xact_lock(braid.lock_space(), 4);
    PERFORM setval(m.sequence, m.stored) FROM braid.sequence_marks m
    WHERE m.sequence IS NOT NULL AND m.stored > coalesce(pg_sequence_last_value(m.sequence), 0);
    IF pg_sequence_last_value('braid.ring') IS NULL THEN
      PERFORM setval('braid.ring', braid.rotation_mark(0));
    END IF;
    RAISE no_data_found;
  EXCEPTION WHEN no_data_found THEN
    RETURN pg_sequence_last_value('braid.ring');
  END;
END $$;

-- The ring's sequence has no value only on a copy that came without sequences,
-- so the first enqueue there repairs them all.
CREATE OR REPLACE FUNCTION braid.current_slot() RETURNS smallint LANGUAGE sql VOLATILE
RETURN coalesce(pg_sequence_last_value('braid.ring'), braid.repair_sequences()) % 4;
