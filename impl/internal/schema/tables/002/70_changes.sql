-- A job as a caller's transaction left it, until a step of Braid's own has made it so: see code/47_control.sql.
-- The primary key is also the job's lock. A row that only locks has no other column, and is never committed.
CREATE TABLE braid.changes (
  job_id     bigint PRIMARY KEY,
  queue_id   bigint,
  state      text CHECK (state IN ('cancelled', 'scheduled', 'ready', 'blocked')), -- the last two stay where they are
  attempt    integer,
  has_key    boolean, -- it had been let through with its strict key before the change
  run_at     timestamptz,
  changed_at timestamptz,
  job        braid.job_record
) WITH (autovacuum_vacuum_cost_delay = 0);
CREATE INDEX changes_by_queue ON braid.changes (queue_id, job_id) WHERE queue_id IS NOT NULL;

-- How often a claim has set the job aside for a change.
ALTER TYPE braid.job_record ADD ATTRIBUTE times_held integer;
