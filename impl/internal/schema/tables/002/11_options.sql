-- A pack's jobs may differ. options is an array with an object for each job, or one for all. Where it is
-- null the pack is from schema 1, and its one set of options is in the columns from kind to resumed.
ALTER TABLE braid.packs
  ADD options jsonb,
  ADD job_ids bigint[], -- of jobs that enter a lane again
  ADD began_at timestamptz, -- of the transaction that is to stamp it
  ALTER kind DROP NOT NULL,
  ALTER max_attempts DROP NOT NULL;

-- Whether a job here may have a fingerprint, and whether one may hold a key or a fingerprint.
-- Stored rows cannot say, so they say that it may.
ALTER TABLE braid.ranges DROP is_unique, ADD has_unique boolean NOT NULL DEFAULT true;
ALTER TABLE braid.receipts ADD has_ties boolean NOT NULL DEFAULT true;

-- No table stores these. code/ has their successors.
DROP TYPE braid.claimed_pack, braid.job_details, braid.bookmark, braid.violation;
