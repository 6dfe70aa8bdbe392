-- True while max_attempts is only the default, which the kind of the job's worker may replace.
ALTER TYPE braid.job_record ADD ATTRIBUTE default_attempts boolean;

-- The limits that a worker's kinds set, by kind and then by queue. The queue '' stands for the rest.
-- A row outlives its worker, for the rescue of that worker's jobs.
CREATE TABLE braid.worker_limits (
  worker  text PRIMARY KEY,
  kinds   jsonb       NOT NULL,
  seen_at timestamptz NOT NULL
);
