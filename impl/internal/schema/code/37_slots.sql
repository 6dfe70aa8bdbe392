-- The ring's slots: which one is written, and whether a copy has them all.

-- The settings have no row in a database that was built from a dump of the schema alone.
CREATE OR REPLACE FUNCTION braid.keep_finished() RETURNS interval LANGUAGE sql STABLE
RETURN coalesce((SELECT s.keep_finished FROM braid.settings s), '30 seconds');

CREATE OR REPLACE VIEW braid.slot_sizes AS
SELECT slot::smallint, pg_relation_size(('braid.packs_' || slot::text)::regclass) AS pack_bytes,
       EXISTS (SELECT FROM braid.slots s WHERE s.slot = n.slot AND s.sealed_packs IS NOT NULL) AS sealed
FROM generate_series(0, 3) n(slot);

-- Gives a row and a marker to the slots that have neither: at installation, or after a dump of the schema alone.
CREATE OR REPLACE FUNCTION braid.mark_slots() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  WITH added AS (INSERT INTO braid.slots (slot) SELECT generate_series(0, 3) ON CONFLICT DO NOTHING RETURNING slot)
  INSERT INTO braid.markers (slot) SELECT a.slot FROM added a ON CONFLICT DO NOTHING;
END;

SELECT braid.mark_slots();

-- The slots that were truncated after a copy's snapshot, to its harm. Either the snapshot needed the slot, or the
-- slot was sealed, and a tool that reads table by table has only some of it, so that jobs which had ended look unfinished.
CREATE OR REPLACE FUNCTION braid.torn_slots() RETURNS SETOF smallint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s braid.slots;
BEGIN
  FOR s IN SELECT * FROM braid.slots ORDER BY slot LOOP
    IF s.sealed_packs IS NULL THEN
      RETURN QUERY SELECT s.slot WHERE NOT EXISTS (SELECT FROM braid.markers m WHERE m.slot = s.slot);
    ELSIF s.sealed_packs > 0 THEN
      RETURN QUERY
      SELECT s.slot FROM (SELECT (SELECT p.enqueued_at < s.sealed_at FROM braid.packs p WHERE p.slot = s.slot ORDER BY p.id LIMIT 1) AS packs,
                                 EXISTS (SELECT FROM braid.ranges r WHERE r.slot = s.slot) AS ranges,
                                 EXISTS (SELECT FROM braid.outcomes o WHERE o.slot = s.slot) AS outcomes) has
      WHERE has.packs AND NOT (has.ranges AND has.outcomes) OR has.packs IS NULL AND has.ranges;
    END IF;
  END LOOP;
END $$;

-- Clients call this before their first use of a schema.
-- Action: Restore.  Keeps: WholeBackup.
CREATE OR REPLACE FUNCTION braid.check_whole() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  IF EXISTS (SELECT FROM braid.torn_slots()) THEN
    RAISE data_corrupted USING MESSAGE =
      'this copy is not whole, and may lack jobs: a prune came between its snapshot and its reading, as it can on a standby '
      'with hot_standby_feedback off; restore another copy, or accept the loss with SELECT braid.accept_copy()';
  END IF;
  RETURN true;
END $$;

-- What is left of a sealed slot had ended, and goes.
CREATE OR REPLACE FUNCTION braid.accept_copy() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s braid.slots;
BEGIN
  FOR s IN SELECT * FROM braid.slots WHERE slot IN (SELECT braid.torn_slots()) LOOP
    IF s.sealed_packs IS NOT NULL THEN
      DELETE FROM braid.packs p WHERE p.slot = s.slot AND p.enqueued_at < s.sealed_at;
      DELETE FROM braid.ranges r WHERE r.slot = s.slot;
      DELETE FROM braid.receipts c WHERE c.slot = s.slot;
    END IF;
    UPDATE braid.slots SET sealed_packs = NULL WHERE slot = s.slot;
    INSERT INTO braid.markers (slot) VALUES (s.slot) ON CONFLICT DO NOTHING;
  END LOOP;
  -- Places that were lost may be given out again, so claims by key must index them anew.
  DELETE FROM braid.group_books;
  DELETE FROM braid.key_tickets;
  DELETE FROM braid.key_runs;
END $$;

-- Moves writers to the smallest other slot that is not sealed, once the current one has served its time.
-- An idle ring stays as it is. A larger slot will do only when backlogs have kept finished jobs here for three turns.
-- Action: Rotate.  Locks: the survey lock, tried.
CREATE OR REPLACE FUNCTION braid.rotate() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_current   smallint;
  v_served_ms bigint;
  v_keep_ms   numeric := extract(epoch FROM braid.keep_finished()) * 1000;
  v_overdue   boolean;
  v_next      smallint;
BEGIN
  IF NOT braid.try_survey_lock() THEN
    RETURN false;
  END IF;
  v_current := braid.current_slot();
  v_served_ms := abs(braid.rotation_mark(0) / 4 - pg_sequence_last_value('braid.ring') / 4);
  IF v_served_ms < v_keep_ms THEN
    RETURN false;
  END IF;
  v_overdue := v_served_ms >= 3 * v_keep_ms AND pg_relation_size(('braid.outcomes_' || v_current::text)::regclass) > 0;
  SELECT s.slot INTO v_next FROM braid.slot_sizes s
  WHERE s.slot <> v_current AND NOT s.sealed
    AND (v_overdue OR s.pack_bytes < (SELECT c.pack_bytes FROM braid.slot_sizes c WHERE c.slot = v_current))
  ORDER BY s.pack_bytes, (s.slot - v_current + 4) % 4 LIMIT 1;
  IF FOUND THEN
    PERFORM braid.mark_slots(), setval('braid.ring', braid.rotation_mark(v_next));
  END IF;
  RETURN v_next IS NOT NULL;
END $$;

-- Whether a slot may be carried from or sealed. If so, it stays that way until the transaction ends.
-- Locks: the survey lock, tried.
CREATE OR REPLACE FUNCTION braid.hold_resting(p_slot integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT braid.try_survey_lock() THEN
    RETURN false;
  END IF;
  RETURN p_slot <> braid.current_slot() AND NOT (SELECT s.sealed FROM braid.slot_sizes s WHERE s.slot = p_slot);
END $$;

-- Shuts Braid's other transactions out of the ring, or raises lock_not_available. They queue behind its wait.
CREATE OR REPLACE FUNCTION braid.close_gate(p_patience_ms integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM set_config('lock_timeout', p_patience_ms::text, true);
  PERFORM pg_advisory_xact_lock(braid.lock_space(), braid.lock_number(2));
END $$;
