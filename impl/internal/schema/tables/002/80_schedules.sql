-- A cron expression that has been read: a period in seconds, or the values that each field allows, in order.
CREATE TYPE braid.cron AS (
  every bigint, seconds integer[], minutes integer[], hours integer[], days integer[], months integer[], weekdays integer[],
  either_day boolean -- both sorts of day are restricted, and one match will do
);

-- A row with no cron is only a name and a time: a periodic job of schema 1 that no worker has listed since.
ALTER TABLE braid.periodic_ticks RENAME TO timetable;
ALTER TABLE braid.timetable RENAME CONSTRAINT periodic_ticks_pkey TO timetable_pkey;
ALTER TABLE braid.timetable RENAME last_tick TO since;
ALTER TABLE braid.timetable
  ALTER name TYPE text COLLATE "C",
  ADD cron       text,
  ADD zone       text,
  ADD listed_by  text,        -- the worker whose periodic job this is; null for a stored schedule
  ADD paused     boolean NOT NULL DEFAULT false,
  -- The job, as enqueue_job takes it.
  ADD queue      text,
  ADD priority   integer,
  ADD key        bytea,
  ADD key_hash   integer,
  ADD args       bytea,
  ADD options    jsonb,
  ADD conditions jsonb,
  ADD next_tick  timestamptz, -- the first after since and last_tick; null while paused
  ADD due_at     timestamptz, -- next_tick, or later after a fault
  ADD last_tick  timestamptz,
  ADD last_job   bigint,
  ADD fault      text;

-- Periodic jobs are found by name, so those that no worker lists any more are in nobody's way.
CREATE INDEX timetable_by_time ON braid.timetable (due_at) WHERE listed_by IS NULL;
CREATE INDEX timetable_faults ON braid.timetable (name) WHERE fault IS NOT NULL;
