-- Places are given out after the commit. No stored row is rewritten, so a backlog costs nothing here.

DROP TABLE braid.publications;

-- A pack's commit has begun: its stamp, and the transaction that drew it.
CREATE TABLE braid.arrivals (
  lane_group bigint      NOT NULL,
  stamp      bigint      NOT NULL,
  xid        xid8        NOT NULL,
  began_at   timestamptz NOT NULL, -- tells two transactions apart where a copy repeats an xid
  stamped_at timestamptz NOT NULL,
  lane       bigint      NOT NULL,
  pack       bigint      NOT NULL,
  slot       smallint    NOT NULL,
  PRIMARY KEY (lane_group, stamp, slot)
) PARTITION BY LIST (slot);
-- It shares no column with the primary key, so that neither can be picked for the other's query.
CREATE INDEX arrivals_by_xid ON braid.arrivals (xid, lane);

-- Every arrival of the group up to the stamp has been placed, except those of open_xids.
CREATE TABLE braid.bookmarks (
  lane_group   bigint      NOT NULL,
  number       bigint      NOT NULL,
  stamp        bigint      NOT NULL,
  server_start timestamptz NOT NULL, -- of the server whose transactions open_xids are
  slot         smallint    NOT NULL,
  open_xids    xid8[]      NOT NULL,
  PRIMARY KEY (lane_group, number, slot)
) PARTITION BY LIST (slot);

-- Finds a job by its id once it has left the pack that gave it that id.
CREATE TABLE braid.reentries (
  job_id bigint   NOT NULL,
  pack   bigint   NOT NULL,
  slot   smallint NOT NULL,
  PRIMARY KEY (job_id, pack, slot)
) PARTITION BY LIST (slot);

DO $$
DECLARE
  v_name text;
BEGIN
  FOR v_slot IN 0..3 LOOP
    FOREACH v_name IN ARRAY ARRAY['arrivals', 'bookmarks', 'reentries'] LOOP
      EXECUTE format(
        'CREATE TABLE braid.%I PARTITION OF braid.%I FOR VALUES IN (%s) WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off)',
        v_name || '_' || v_slot, v_name, v_slot);
    END LOOP;
  END LOOP;

  FOR v_bucket IN 0..15 LOOP
    EXECUTE format('CREATE SEQUENCE braid.%I', 'wake_ration_' || v_bucket);
  END LOOP;
END $$;

ALTER TABLE braid.ranges RENAME stamp TO place_order;

-- The cluster in which the other sequences were last known to be ahead of the data.
CREATE SEQUENCE braid.origin MINVALUE -9223372036854775808;
