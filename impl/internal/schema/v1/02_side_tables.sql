-- Settings, and whatever is not an ordinary job's life. Rows here are updated and deleted.

CREATE FUNCTION braid.is_name(p_name text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN octet_length(p_name) BETWEEN 1 AND 128 AND p_name !~ E'[\\x01-\\x1f\\x7f-\\x9f]';

-- A queue with no row here has these defaults.
CREATE TABLE braid.queue_meta (
  queue          text PRIMARY KEY
                 CONSTRAINT queue_name_is_1_to_128_printable_bytes CHECK (braid.is_name(queue)),
  enqueue_shards smallint NOT NULL DEFAULT 1
                 CONSTRAINT width_is_1_to_64 CHECK (enqueue_shards BETWEEN 1 AND 64),
  strict         boolean NOT NULL DEFAULT false,
  move_on        boolean NOT NULL DEFAULT false,
  paused         boolean NOT NULL DEFAULT false,
  aging          interval NOT NULL DEFAULT '60 seconds'
                 CONSTRAINT aging_is_positive CHECK (aging > '0'),
  rate_limit     double precision
                 CONSTRAINT rate_limit_is_a_millionth_to_a_billion CHECK (rate_limit BETWEEN 1e-6 AND 1e9),
  rate_burst     integer CONSTRAINT rate_burst_is_positive CHECK (rate_burst > 0),
  keep_dead      interval CONSTRAINT keep_dead_is_positive CHECK (keep_dead > '0')
);

CREATE TABLE braid.settings (
  only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  keep_finished interval NOT NULL DEFAULT '30 seconds'
                CONSTRAINT keep_finished_is_not_negative CHECK (keep_finished >= '0')
);
INSERT INTO braid.settings DEFAULT VALUES;

CREATE TABLE braid.lanes (
  lane            bigint PRIMARY KEY,
  queue           text   NOT NULL,
  -- The highest places whose rows prune has removed.
  published_floor bigint NOT NULL DEFAULT 0,
  claimed_floor   bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
CREATE INDEX lanes_by_queue ON braid.lanes (queue);

-- A row outlasts its attempt: rescue removes it when it expires, so completion need not.
CREATE TABLE braid.leases (
  lane       bigint      NOT NULL,
  lane_seq   bigint      NOT NULL,
  job_id     bigint      NOT NULL,
  expires_at timestamptz NOT NULL,
  fault      text,       -- why rescue last failed on this row
  PRIMARY KEY (lane, lane_seq)
);
CREATE INDEX leases_by_expiry ON braid.leases (expires_at, lane, lane_seq);

CREATE TABLE braid.deferred_jobs (
  id       bigint PRIMARY KEY,
  queue    text        NOT NULL,
  state    text        NOT NULL CHECK (state IN ('scheduled', 'waiting')),
  run_at   timestamptz NOT NULL, -- for a waiting job, when its callback is given up
  job      braid.job_record NOT NULL,
  callback text,       -- the token that a waiting job waits for
  fault    text        -- why maintenance last failed on this row
);
CREATE INDEX deferred_by_time ON braid.deferred_jobs (state, run_at, id);
CREATE INDEX deferred_by_queue ON braid.deferred_jobs (queue, state, id);
CREATE INDEX deferred_faults ON braid.deferred_jobs (id) WHERE fault IS NOT NULL;

CREATE TABLE braid.dlq_entries (
  id      bigint PRIMARY KEY,
  queue   text        NOT NULL,
  died_at timestamptz NOT NULL,
  job     braid.job_record NOT NULL
);
CREATE INDEX dlq_by_queue ON braid.dlq_entries (queue, died_at);

CREATE TABLE braid.finished_jobs (
  id       bigint PRIMARY KEY,
  state    text        NOT NULL CHECK (state IN ('completed', 'cancelled')),
  ended_at timestamptz NOT NULL,
  job      braid.job_record NOT NULL
);
CREATE INDEX finished_by_time ON braid.finished_jobs (ended_at);

-- These three change only under their queue's lock, except that anyone may add a release.
CREATE TABLE braid.key_holders (
  queue_id bigint NOT NULL,
  job_id   bigint NOT NULL,
  key      bytea  NOT NULL,
  has_line boolean NOT NULL DEFAULT false, -- false spares release a look in blocked_jobs
  PRIMARY KEY (queue_id, key)
) WITH (autovacuum_vacuum_cost_delay = 0);

-- A row is one job, or a whole pack of one key with the pack's first job.
CREATE TABLE braid.blocked_jobs (
  id       bigint   PRIMARY KEY,
  queue_id bigint   NOT NULL,
  stamp    bigint   NOT NULL, -- the place in its key's line of the row's last job
  size     smallint NOT NULL DEFAULT 1,
  key      bytea    NOT NULL,
  job      braid.job_record NOT NULL,
  args     bytea,
  arg_ends integer[]
) WITH (toast_tuple_target = 8160);
CREATE INDEX blocked_by_line ON braid.blocked_jobs (queue_id, key, stamp);

CREATE TABLE braid.key_releases (
  queue_id bigint NOT NULL,
  job_id   bigint NOT NULL,
  key      bytea  NOT NULL,
  PRIMARY KEY (queue_id, job_id)
);

CREATE TABLE braid.fingerprints (
  fingerprint bytea PRIMARY KEY,
  job_id      bigint NOT NULL,
  expires_at  timestamptz
);
CREATE INDEX fingerprints_by_job ON braid.fingerprints (job_id);
CREATE INDEX fingerprints_by_expiry ON braid.fingerprints (expires_at) WHERE expires_at IS NOT NULL;

-- Jobs whose fingerprint no longer counts. Ending a job adds a row here, since
-- deleting the fingerprint would wait for any duplicate's open transaction.
CREATE TABLE braid.spent_fingerprints (
  job_id bigint PRIMARY KEY
);

CREATE TABLE braid.callbacks (
  token    text PRIMARY KEY,
  job_id   bigint NOT NULL,
  lane     bigint NOT NULL, -- with lane_seq, the attempt that asked for it
  lane_seq bigint NOT NULL,
  answer   text CHECK (answer IN ('complete', 'fail', 'resume')),
  payload  bytea,
  UNIQUE (lane, lane_seq)
);
CREATE INDEX callbacks_answered ON braid.callbacks (job_id) WHERE answer IS NOT NULL;

CREATE TABLE braid.rate_buckets (
  queue      text PRIMARY KEY,
  tokens     double precision NOT NULL,
  counted_at timestamptz      NOT NULL
);

CREATE TABLE braid.periodic_ticks (
  name      text PRIMARY KEY,
  last_tick timestamptz NOT NULL
);

CREATE TABLE braid.workers (
  name       text PRIMARY KEY,
  queues     text[]      NOT NULL,
  kinds      text[]      NOT NULL,
  any_kind   text[]      NOT NULL, -- the queues on which it takes every kind
  started_at timestamptz NOT NULL,
  seen_at    timestamptz NOT NULL
);
