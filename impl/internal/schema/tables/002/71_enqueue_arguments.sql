-- braid.enqueue gains arguments, and so is a new function. The old ones make way, and keep their dependents.
ALTER FUNCTION braid.enqueue(text, text, json, bytea, integer, timestamptz, integer, interval, jsonb, bytea, boolean, interval) RENAME TO enqueue_v1;
ALTER FUNCTION braid.enqueue(text, text, json, text, integer, timestamptz, integer, interval, jsonb, bytea, boolean, interval) RENAME TO enqueue_v1;

-- Text, but never PostgreSQL's first choice among overloads.
CREATE DOMAIN braid.queue_name AS text;
