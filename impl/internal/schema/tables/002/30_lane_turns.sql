-- The release lane takes turns with the others.

-- A queue's latest turn; the even ones are its release lane's. Each has a new row, which is found
-- without passing the dead ones that an old snapshot keeps.
CREATE TABLE braid.release_turns (
  queue_id bigint NOT NULL,
  turn     bigint NOT NULL,
  PRIMARY KEY (queue_id, turn)
);

-- For a release lane: by priority, the last place of the lines that were let go when strict was turned off.
-- Any stored entry may be one of those.
ALTER TABLE braid.lanes ADD line_ends bigint[];
UPDATE braid.lanes l SET line_ends = array_fill((SELECT max(r.last_seq) FROM braid.ranges r WHERE r.lane = l.lane), '{4}')
WHERE l.lane & 511 = 0;
