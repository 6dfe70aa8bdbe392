-- A few of each kind's newest attempts that prune has taken from the ring, for the doctor.
CREATE TABLE braid.past_attempts (
  queue      text          NOT NULL,
  kind       text          NOT NULL,
  noted_at   timestamptz   NOT NULL,
  job_ids    bigint[]      NOT NULL,
  claimed_at timestamptz[] NOT NULL,
  took       interval[]    NOT NULL,
  failed     boolean[]     NOT NULL,
  PRIMARY KEY (queue, kind)
);
CREATE INDEX past_attempts_by_time ON braid.past_attempts (noted_at);
