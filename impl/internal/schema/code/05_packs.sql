-- A job in its pack, and away from it.
--
-- A job's options travel as one JSON object, from the producer to the worker. Its names are those of
-- job_record, so a new option needs an attribute there and no change here. The two exceptions have text
-- forms that depend on the session: timeout travels as timeout_us, and resumed as text.

-- Item i, from 0, of values stored back to back.
CREATE OR REPLACE FUNCTION braid.packed_item(p_values bytea, p_ends integer[], i integer) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN substr(p_values, coalesce(p_ends[i], 0) + 1, p_ends[i + 1] - coalesce(p_ends[i], 0));

-- Each i that packed_item takes. The planner would take generate_series for a thousand rows, and
-- spend seconds compiling an operator's query of a few jobs.
CREATE OR REPLACE FUNCTION braid.ordinals(p_ends integer[]) RETURNS SETOF integer LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT e.n::integer - 1 FROM unnest(p_ends) WITH ORDINALITY e(at, n);
END;

CREATE OR REPLACE FUNCTION braid.job_from(
  p_id bigint, p_queue text, p_priority integer, p_shard integer, p_args bytea, p_key bytea, p_key_hash integer,
  p_enqueued_at timestamptz, p_options jsonb)
RETURNS braid.job_record LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  j braid.job_record := jsonb_populate_record(NULL::braid.job_record, p_options - 'resumed');
BEGIN
  j.id := p_id;
  j.queue := p_queue;
  j.priority := p_priority;
  j.shard := p_shard;
  j.args := p_args;
  j.key := nullif(p_key, '');
  j.key_hash := CASE WHEN p_key <> '' THEN p_key_hash END;
  j.enqueued_at := coalesce(j.enqueued_at, p_enqueued_at);
  j.default_attempts := nullif(j.max_attempts IS NULL, false);
  j.max_attempts := coalesce(j.max_attempts, 25);
  j.attempts := coalesce(j.attempts, 0);
  j.rescues := coalesce(j.rescues, 0);
  j.timeout := (p_options -> 'timeout_us')::bigint * interval '1 microsecond';
  j.resumed := convert_to(p_options ->> 'resumed', 'UTF8');
  RETURN j;
END $$;

CREATE OR REPLACE FUNCTION braid.options_of(j braid.job_record) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_converted jsonb := CASE WHEN j.timeout IS NOT NULL OR j.resumed IS NOT NULL THEN jsonb_build_object(
    'timeout_us', (extract(epoch FROM j.timeout) * 1e6)::bigint, 'resumed', convert_from(j.resumed, 'UTF8')) END;
BEGIN
  j.max_attempts := CASE WHEN j.default_attempts IS NULL THEN j.max_attempts END;
  j := jsonb_populate_record(j, '{"id": null, "queue": null, "priority": null, "shard": null, "args": null,
                                  "key": null, "key_hash": null, "timeout": null, "resumed": null, "default_attempts": null}');
  RETURN jsonb_strip_nulls(CASE WHEN v_converted IS NULL THEN to_jsonb(j) ELSE to_jsonb(j) || v_converted END);
END $$;

-- A pack from schema 1 has its options in columns.
CREATE OR REPLACE FUNCTION braid.column_options(p braid.packs) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN jsonb_strip_nulls(jsonb_build_array(jsonb_build_object(
    'kind', p.kind, 'max_attempts', p.max_attempts, 'timeout_us', (extract(epoch FROM p.timeout) * 1e6)::bigint,
    'metadata', p.metadata, 'unique_until', p.unique_until, 'attempts', p.attempts, 'rescues', p.rescues,
    'errors', p.errors, 'resumed', convert_from(p.resumed, 'UTF8'))));
END $$;

-- An array with each job's options, or one object for all.
CREATE OR REPLACE FUNCTION braid.pack_options(p braid.packs) RETURNS jsonb LANGUAGE sql STABLE
RETURN coalesce(p.options, braid.column_options(p));

CREATE OR REPLACE FUNCTION braid.packed_options(p braid.packs, i integer) RETURNS jsonb LANGUAGE sql STABLE
RETURN coalesce(p.options -> i, braid.pack_options(p) -> 0);

CREATE OR REPLACE FUNCTION braid.packed_id(p braid.packs, i integer) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN coalesce(p.job_ids[i + 1], p.job_id, p.id + i);

CREATE OR REPLACE FUNCTION braid.unpack(p braid.packs, i integer) RETURNS braid.job_record LANGUAGE sql STABLE
RETURN braid.job_from(
  p_id => braid.packed_id(p, i), p_queue => p.queue, p_priority => p.priority, p_shard => p.shard,
  p_args => braid.packed_item(p.args, p.arg_ends, i), p_key => braid.packed_item(p.keys, p.key_ends, i),
  p_key_hash => p.key_hashes[i + 1], p_enqueued_at => p.enqueued_at, p_options => braid.packed_options(p, i));

CREATE OR REPLACE VIEW braid.packed_jobs AS
SELECT p.slot, p.id AS pack, p.lane, p.queue, i AS ordinal, braid.packed_id(p, i) AS job_id,
       nullif(braid.packed_item(p.keys, p.key_ends, i), '') AS key, braid.packed_options(p, i) AS options, braid.unpack(p, i) AS job
FROM braid.packs p, braid.ordinals(p.arg_ends) i;

-- What a pack's range says of it, so that a claim can size a run without reading packs.
CREATE OR REPLACE VIEW braid.pack_shapes AS
SELECT p.slot, p.id AS pack, p.queue, p.lane, p.size, p.width, octet_length(p.args) + coalesce(pg_column_size(p.options), 0) AS bytes,
       coalesce(p.options @? '$[*].unique_until', true) AS has_unique
FROM braid.packs p;
