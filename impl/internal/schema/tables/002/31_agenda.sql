-- Rows that have fallen due in bulk, sorted into the turns in which maintenance takes them.
-- It is only an index: a row that is missing here is still taken, and one that is stale is passed over.
CREATE TABLE braid.agenda (
  step      text        NOT NULL,
  turn      bigint      NOT NULL,
  flow      bigint      NOT NULL,
  ids       bigint[]    NOT NULL,
  first_at  timestamptz NOT NULL,
  last_at   timestamptz NOT NULL,
  last_lane bigint      NOT NULL,
  last_id   bigint      NOT NULL,
  PRIMARY KEY (step, turn, flow)
);
CREATE INDEX agenda_by_time ON braid.agenda (step, last_at, last_lane, last_id);
CREATE INDEX agenda_by_flow ON braid.agenda (flow, step, last_at, last_id);
