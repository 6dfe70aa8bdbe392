-- A fingerprint's rows are a history, and each has two names: see code/16_fingerprints.sql. A stored row is the
-- first of its fingerprint, and has no identity, so none is rewritten.
ALTER TABLE braid.fingerprints
  ADD identity bytea,
  ADD claimed boolean NOT NULL DEFAULT false, -- its job was unique until claimed, and has been
  ALTER job_id DROP NOT NULL,
  SET (fillfactor = 48); -- so that a claim marks a whole page of rows with no new index entry
CREATE UNIQUE INDEX fingerprints_by_identity ON braid.fingerprints (identity) WHERE identity IS NOT NULL;

-- A row now has all the jobs that one step ended, of those whose ids came from one pack.
ALTER TABLE braid.spent_fingerprints
  DROP CONSTRAINT spent_fingerprints_pkey,
  ADD id uuid NOT NULL DEFAULT gen_random_uuid(),
  ADD spent_at timestamptz NOT NULL DEFAULT '-infinity',
  ADD job_ids bigint[];
ALTER TABLE braid.spent_fingerprints ALTER job_ids TYPE bigint[] USING ARRAY[job_id], ALTER job_id TYPE bigint USING job_id / 100 * 100;
ALTER TABLE braid.spent_fingerprints RENAME job_id TO pack;
ALTER TABLE braid.spent_fingerprints ADD PRIMARY KEY (pack, id);
CREATE INDEX spent_by_time ON braid.spent_fingerprints (spent_at);

-- The fingerprint and the identity, in hex, of a unique job that has died or been moved.
ALTER TYPE braid.job_record ADD ATTRIBUTE unique_names text[];
