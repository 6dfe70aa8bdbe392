-- Where a job goes. A function with a RETURN body binds its names when it is
-- created, so it needs no search_path, and the planner can inline it.

-- The only clock.
CREATE OR REPLACE FUNCTION braid.now() RETURNS timestamptz LANGUAGE sql VOLATILE
RETURN clock_timestamp();

-- A lane's id is 54 bits for the queue, 3 for the priority and 6 for the shard.
-- With the last nine left at zero it names the queue, and its release lane.
CREATE OR REPLACE FUNCTION braid.queue_id(p_queue text) RETURNS bigint LANGUAGE sql STABLE
RETURN ('x' || encode(sha256(convert_to(p_queue, 'UTF8')), 'hex'))::bit(54)::bigint << 9;

CREATE OR REPLACE FUNCTION braid.lane_id(p_queue text, p_priority integer, p_shard integer) RETURNS bigint LANGUAGE sql STABLE
RETURN braid.queue_id(p_queue) + p_priority * 64 + p_shard;

-- Where a job that is claimed from the middle of its lane runs. Nothing waits there.
CREATE OR REPLACE FUNCTION braid.pull_lane(p_queue_id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN p_queue_id + 1;

CREATE OR REPLACE FUNCTION braid.lane_queue(p_lane bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN p_lane & -512;

CREATE OR REPLACE FUNCTION braid.lane_priority(p_lane bigint) RETURNS smallint LANGUAGE sql IMMUTABLE
RETURN (p_lane >> 6) & 7;

CREATE OR REPLACE FUNCTION braid.lane_shard(p_lane bigint) RETURNS smallint LANGUAGE sql IMMUTABLE
RETURN p_lane & 63;

-- A queue and priority: the lanes that are placed together.
CREATE OR REPLACE FUNCTION braid.lane_group(p_lane bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN p_lane >> 6;

CREATE OR REPLACE FUNCTION braid.key_hash(ordering_key bytea) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_hash numeric := 14695981039346656037;
BEGIN
  FOR v_at IN 0..length(ordering_key) - 1 LOOP
    v_hash := (v_hash * 1099511628211 + get_byte(ordering_key, v_at)) % 18446744073709551616;
  END LOOP;
  RETURN v_hash;
END $$;

-- What a job keeps of its hash: all that any width needs.
CREATE OR REPLACE FUNCTION braid.reduced_hash(ordering_key bytea) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN braid.key_hash(ordering_key) % 2147483647;

CREATE OR REPLACE FUNCTION braid.shard_for_key(ordering_key bytea, width integer) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN braid.reduced_hash(ordering_key) % width;

-- The rotor of producers that have no client to keep one.
CREATE OR REPLACE FUNCTION braid.any_rotor() RETURNS integer LANGUAGE sql VOLATILE
RETURN floor(random() * 2147483647);

CREATE OR REPLACE FUNCTION braid.check_strict_priority(p_queue text, p_strict boolean, p_keyed boolean, p_priority integer)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF p_strict AND p_keyed AND p_priority <> 2 THEN
    RAISE invalid_parameter_value USING MESSAGE = format(
      'queue %s is strict, so a keyed job must have priority 2, not %s; drop the priority or the key',
      to_json(p_queue), p_priority);
  END IF;
END $$;
