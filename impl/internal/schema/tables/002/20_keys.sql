-- An old snapshot keeps every version of a row. So each version of these has the next turn, and a
-- reader that starts from the highest finds the live one first.

-- One row for each queue that has been strict. It changes only under the queue's lock.
CREATE TABLE braid.key_books (
  queue_id     bigint   NOT NULL,
  turn         bigint   NOT NULL,
  debt         bigint   NOT NULL, -- listed keys that were rewritten for steps too small to pay for them
  held         integer  NOT NULL, -- keys that have a holder, listed here or filed
  -- Every row of key_releases has been applied, except those from next_xid on and those of open_xids.
  server_start timestamptz,       -- of the server whose transactions those are
  next_xid     xid8,
  open_xids    xid8[],
  jobs         bigint[] NOT NULL, -- the listed holders
  keys         bytea[]  NOT NULL,
  PRIMARY KEY (queue_id, turn)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_cost_delay = 0);
ALTER TABLE braid.key_books ALTER jobs SET STORAGE EXTERNAL, ALTER keys SET STORAGE EXTERNAL;

-- A key that has a line, or was listed for too long. Once it is free, a row with no job covers its versions.
ALTER TABLE braid.key_holders RENAME TO filed_keys;
ALTER TABLE braid.filed_keys RENAME has_line TO line_after; -- its line has only higher stamps; null if it has none
ALTER TABLE braid.filed_keys
  DROP CONSTRAINT key_holders_pkey,
  ALTER job_id DROP NOT NULL,
  ALTER line_after DROP NOT NULL,
  ALTER line_after DROP DEFAULT,
  ALTER line_after TYPE bigint USING CASE WHEN line_after THEN 0 END,
  ADD turn bigint NOT NULL DEFAULT 1,
  ADD freed_by xid8,
  ADD PRIMARY KEY (queue_id, key, turn);
CREATE INDEX filed_keys_held ON braid.filed_keys (queue_id) WHERE job_id IS NOT NULL;
CREATE INDEX filed_keys_freed ON braid.filed_keys (freed_by) WHERE freed_by IS NOT NULL;

ALTER TABLE braid.key_releases
  DROP CONSTRAINT key_releases_pkey,
  ADD xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
  ADD PRIMARY KEY (queue_id, xid, job_id);

INSERT INTO braid.key_books (queue_id, turn, debt, held, jobs, keys)
SELECT k.queue_id, 1, 0, sum(k.held), '{}', '{}'
FROM (SELECT queue_id, 1 AS held FROM braid.filed_keys UNION ALL SELECT queue_id, 0 FROM braid.key_releases) k GROUP BY k.queue_id;

ALTER TABLE braid.rate_buckets
  DROP CONSTRAINT rate_buckets_pkey,
  ADD turn bigint NOT NULL DEFAULT 1,
  ADD PRIMARY KEY (queue, turn);
