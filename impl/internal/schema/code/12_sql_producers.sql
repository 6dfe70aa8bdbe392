-- braid.enqueue: the call for producers in any language. It checks the limits that Go checks.

CREATE OR REPLACE FUNCTION braid.json_depth(p_json text) RETURNS bigint LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT coalesce(max(depth), 0)
  FROM (SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ORDER BY n) AS depth
        FROM string_to_table(
               -- Escapes go first, so that what is left between quotes is a whole string.
               regexp_replace(regexp_replace(p_json, E'\\\\.', '', 'g'), E'"[^"]*"|[^\\[\\]{}"]+', '', 'g'), NULL)
             WITH ORDINALITY b(bracket, n)) d;
END;

-- Says what is wrong with JSON that is to be stored, or returns null.
CREATE OR REPLACE FUNCTION braid.json_fault(p_what text, p_json text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF p_json IS NULL THEN
    RETURN p_what || ' must be JSON, not SQL NULL';
  ELSIF octet_length(p_json) > 1048576 THEN
    RETURN format('%s: %s bytes is over the limit of 1048576', p_what, octet_length(p_json));
  ELSIF octet_length(p_json) > 2000 AND length(p_json) - length(translate(p_json, '[{', '')) > 1000 THEN
    IF braid.json_depth(p_json) > 1000 THEN
      RETURN p_what || ': nesting is over the limit of 1000 levels';
    END IF;
  END IF;
  RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION braid.metadata_fault(p_metadata jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
  WHEN jsonb_typeof(p_metadata) <> 'object' THEN 'metadata must be an object of strings'
  WHEN EXISTS (SELECT FROM jsonb_each(p_metadata) WHERE jsonb_typeof(value) <> 'string')
    THEN 'metadata must be an object of strings'
  -- In a SQL_ASCII database, the conversion refuses what is not UTF-8.
  WHEN (SELECT sum(length(convert_to(key || value, 'UTF8'))) FROM jsonb_each_text(p_metadata)) > 16384
    THEN 'metadata is over the limit of 16384 bytes'
END;

-- The last time stands for never. It is in the year 9999 in every zone, so JSON and drivers can hold it.
CREATE OR REPLACE FUNCTION braid.bounded_time(p_time timestamptz) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN CASE WHEN p_time IS NOT NULL THEN least(greatest(p_time, '1970-01-01 00:00+00'), '9999-12-31 00:00+00') END;

CREATE OR REPLACE FUNCTION braid.enqueue(
  queue text, kind text, args json, ordering_key bytea,
  priority integer DEFAULT 2, run_at timestamptz DEFAULT NULL, max_attempts integer DEFAULT NULL,
  timeout interval DEFAULT NULL, metadata jsonb DEFAULT NULL, unique_fingerprint bytea DEFAULT NULL,
  unique_until_ended boolean DEFAULT false, unique_period interval DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_key    bytea := nullif(ordering_key, '');
  v_fault  text;
  v_answer bigint;
BEGIN
  v_fault := CASE
    WHEN braid.is_name(queue) IS NOT TRUE THEN 'a queue name must be 1 to 128 bytes of printable text'
    WHEN braid.is_name(kind) IS NOT TRUE THEN 'a kind name must be 1 to 128 bytes of printable text'
    WHEN length(v_key) > 1024 THEN format('ordering key: %s bytes is over the limit of 1024', length(v_key))
    WHEN priority NOT BETWEEN 1 AND 4 THEN format('priority must be 1 to 4, not %s', priority)
    WHEN max_attempts NOT BETWEEN 1 AND 1000000 THEN format('max_attempts must be 1 to 1000000, not %s', max_attempts)
    WHEN timeout NOT BETWEEN '1 microsecond' AND '100 years' THEN 'timeout must be positive and at most 100 years'
    WHEN length(unique_fingerprint) <> 32 THEN 'unique_fingerprint must be 32 bytes'
    WHEN unique_fingerprint IS NULL AND (unique_until_ended OR unique_period IS NOT NULL)
      THEN 'a unique job needs unique_fingerprint'
    WHEN unique_until_ended AND unique_period IS NOT NULL THEN 'a job is unique until it ends or for a period, not both'
    WHEN unique_period <= '0' THEN 'unique_period must be positive'
    ELSE braid.json_fault('arguments', args::text)
  END;
  IF v_fault IS NULL AND metadata IS NOT NULL THEN
    v_fault := braid.metadata_fault(metadata);
  END IF;
  IF v_fault IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = 'braid: enqueue: ' || v_fault;
  END IF;

  v_answer := braid.enqueue_job(
    p_queue => queue, p_priority => coalesce(priority, 2), p_pick => coalesce(braid.reduced_hash(v_key), braid.any_rotor()),
    p_options => jsonb_strip_nulls(jsonb_build_array(jsonb_build_object(
      'kind', kind, 'max_attempts', max_attempts, 'timeout_us', (extract(epoch FROM timeout) * 1e6)::bigint,
      'metadata', metadata,
      'unique_until', CASE WHEN unique_fingerprint IS NULL OR unique_period IS NOT NULL THEN NULL
                           WHEN unique_until_ended THEN 'ended' ELSE 'claimed' END))),
    p_conditions => CASE WHEN run_at IS NOT NULL OR unique_fingerprint IS NOT NULL THEN jsonb_strip_nulls(jsonb_build_object(
      'run_at', braid.bounded_time(run_at), 'unique', jsonb_build_array(jsonb_build_object(
        'fingerprint', encode(unique_fingerprint, 'hex'), 'digest', encode(sha256(unique_fingerprint), 'hex'), 'period', unique_period)))) END,
    p_args => convert_to(args::text, 'UTF8'), p_key => coalesce(v_key, ''));
  -- A duplicate returns the id of the job that exists; this tells the two apart.
  IF unique_fingerprint IS NOT NULL THEN
    PERFORM set_config('braid_tx.duplicate', (v_answer % 100 = 99)::text, true);
  END IF;
  RETURN v_answer / 100;
END $$;

CREATE OR REPLACE FUNCTION braid.enqueue(
  queue text, kind text, args json DEFAULT '{}', ordering_key text DEFAULT NULL,
  priority integer DEFAULT 2, run_at timestamptz DEFAULT NULL, max_attempts integer DEFAULT NULL,
  timeout interval DEFAULT NULL, metadata jsonb DEFAULT NULL, unique_fingerprint bytea DEFAULT NULL,
  unique_until_ended boolean DEFAULT false, unique_period interval DEFAULT NULL)
RETURNS bigint LANGUAGE sql
RETURN braid.enqueue(queue, kind, args, convert_to(ordering_key, 'UTF8'), priority, run_at, max_attempts,
                     timeout, metadata, unique_fingerprint, unique_until_ended, unique_period);

-- Whether this transaction's last unique job was dropped as a duplicate.
CREATE OR REPLACE FUNCTION braid.was_duplicate() RETURNS boolean LANGUAGE sql VOLATILE
RETURN current_setting('braid_tx.duplicate', true) IS NOT DISTINCT FROM 'true';
