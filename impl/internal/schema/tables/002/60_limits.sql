-- Limits on running jobs, rates for keys, and fairness. No stored job is touched.

ALTER TABLE braid.queue_meta
  ADD max_running integer CONSTRAINT max_running_is_1_to_a_million CHECK (max_running BETWEEN 1 AND 1000000),
  ADD max_running_per_key integer CONSTRAINT max_running_per_key_is_1_to_a_million CHECK (max_running_per_key BETWEEN 1 AND 1000000),
  ADD key_rate_limit double precision CONSTRAINT key_rate_limit_is_a_millionth_to_a_billion CHECK (key_rate_limit BETWEEN 1e-6 AND 1e9),
  ADD key_rate_burst integer CONSTRAINT key_rate_burst_is_1_to_a_billion CHECK (key_rate_burst BETWEEN 1 AND 1000000000),
  ADD fair boolean NOT NULL DEFAULT false,
  ADD CONSTRAINT strict_excludes_fair_and_per_key_limits CHECK (NOT strict OR NOT fair AND max_running_per_key IS NULL AND key_rate_limit IS NULL);

-- All of these change only under their queue's lock. Those with a turn are read from the highest, as key_books is.

-- Where a count of a queue's live leases need look: past the cursors that the last count saw, and at what it found open.
CREATE TABLE braid.lease_books (
  queue_id    bigint   NOT NULL,
  turn        bigint   NOT NULL,
  lanes       bigint[] NOT NULL,
  cursors     bigint[] NOT NULL,
  open_lanes  bigint[] NOT NULL,
  open_firsts bigint[] NOT NULL,
  open_lasts  bigint[] NOT NULL,
  PRIMARY KEY (queue_id, turn)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_cost_delay = 0);

-- A key with no row has a full bucket.
CREATE TABLE braid.key_buckets (
  queue_id   bigint           NOT NULL,
  turn       bigint           NOT NULL,
  tokens     double precision NOT NULL,
  counted_at timestamptz      NOT NULL,
  full_at    timestamptz      NOT NULL,
  key        bytea            NOT NULL,
  PRIMARY KEY (queue_id, key, turn)
) WITH (autovacuum_vacuum_cost_delay = 0);
CREATE INDEX key_buckets_by_time ON braid.key_buckets (full_at);

-- The rest is an index, by key, of the entries that wait in a group's lanes. It may name entries that no longer do.
CREATE TABLE braid.group_books (
  lane_group   bigint   NOT NULL,
  turn         bigint   NOT NULL, -- a stamp, later than any in the group's index
  served       bigint   NOT NULL, -- the stamp of the last claim that took from the group
  least_ticket bigint   NOT NULL, -- spares a claim the dead rows of key_tickets under it
  sweep_end    bigint   NOT NULL, -- the rank up to which a fair group is served in place order
  until_survey integer  NOT NULL, -- jobs to be claimed before another sweep is considered
  fair         boolean  NOT NULL, -- whether the tickets are those of a fair queue
  behind       boolean  NOT NULL, -- whether the last step of indexing left some
  indexed      bigint[],          -- by shard, the last place that is in the index
  PRIMARY KEY (lane_group, turn)
) WITH (autovacuum_vacuum_cost_delay = 0);

CREATE TABLE braid.key_tickets (
  lane_group bigint NOT NULL,
  ticket     bigint NOT NULL, -- the lowest goes first. The true one may be higher, if the entry at head has gone
  head       bigint NOT NULL, -- no entry of the key waits at a lower rank
  served     bigint NOT NULL, -- its last turn in a fair queue, on the scale of ranks
  key        bytea  NOT NULL, -- empty for the jobs that have none
  PRIMARY KEY (lane_group, key)
) WITH (autovacuum_vacuum_cost_delay = 0);
-- It shares no column with the primary key, so that neither can be picked for the other's query.
CREATE INDEX key_tickets_in_order ON braid.key_tickets ((-lane_group), ticket);

-- Up to 100 runs of a key's entries, each within one pack.
CREATE TABLE braid.key_runs (
  lane_group bigint     NOT NULL,
  last_rank  bigint     NOT NULL,
  key        bytea      NOT NULL,
  ranks      bigint[]   NOT NULL,
  packs      bigint[]   NOT NULL,
  sizes      smallint[] NOT NULL,
  PRIMARY KEY (lane_group, key, last_rank)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_cost_delay = 0);
