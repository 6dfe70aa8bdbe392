-- Slots are reclaimed by vacuum's rule.

-- A slot is sealed once nothing in it is unfinished. The row's xmin is then the moment of the seal,
-- which, unlike a stored transaction id, means the right thing in a copy.
CREATE TABLE braid.slots (
  slot         smallint PRIMARY KEY,
  sealed_packs bigint,     -- how many it had when it was sealed, or null
  carried_at   timestamptz -- when a backlog was last carried into it
);

-- One row in each slot, written again after each TRUNCATE, and so missing from an older snapshot.
CREATE TABLE braid.markers (slot smallint PRIMARY KEY) PARTITION BY LIST (slot);

DO $$
BEGIN
  FOR v_slot IN 0..3 LOOP
    EXECUTE format('CREATE TABLE braid.%I PARTITION OF braid.markers FOR VALUES IN (%s) WITH (autovacuum_enabled = off)',
                   'markers_' || v_slot, v_slot);
  END LOOP;
END $$;
