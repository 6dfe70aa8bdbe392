-- Reading cron expressions. It is done here, so that every client is refused alike and every worker agrees.

CREATE OR REPLACE FUNCTION braid.refuse_cron(p_cron text, p_why text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RAISE invalid_parameter_value USING MESSAGE = format('schedule %s: %s', to_json(left(p_cron, 100)), p_why);
END $$;

-- The values that one field allows. p_names stand for the numbers from p_low.
CREATE OR REPLACE FUNCTION braid.cron_field(p_cron text, p_field text, p_what text, p_low integer, p_high integer, p_names text[] DEFAULT '{}')
RETURNS integer[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_item   text;
  v_parts  text[];
  v_first  integer;
  v_last   integer;
  v_step   integer;
  v_values integer[] := '{}';
BEGIN
  FOREACH v_item IN ARRAY array_remove(string_to_array(lower(p_field COLLATE "C"), ','), '') LOOP
    v_parts := string_to_array(split_part(v_item, '/', 1), '-');
    IF v_item !~ '^([*?]|([0-9]{1,9}|[a-z]{3})(-([0-9]{1,9}|[a-z]{3}))?)(/[0-9]{1,9})?$' THEN
      PERFORM braid.refuse_cron(p_cron, format('the %s has %s, which is no value, range or step', p_what, to_json(v_item)));
    END IF;
    v_step := nullif(split_part(v_item, '/', 2), '');
    IF v_parts[1] IN ('*', '?') THEN
      v_parts := ARRAY[p_low, p_high];
    END IF;
    v_first := CASE WHEN v_parts[1] ~ '^[0-9]' THEN v_parts[1]::integer ELSE p_low - 1 + array_position(p_names, v_parts[1]) END;
    v_last := CASE WHEN v_parts[2] IS NULL THEN CASE WHEN v_step IS NULL THEN v_first ELSE greatest(v_first, p_high) END
                   WHEN v_parts[2] = 'sun' AND p_what = 'weekday' AND v_first > 0 THEN 7
                   WHEN v_parts[2] ~ '^[0-9]' THEN v_parts[2]::integer ELSE p_low - 1 + array_position(p_names, v_parts[2]) END;
    -- Sunday is also 7, but only where that is written.
    IF (v_first BETWEEN p_low AND v_last AND v_last <= p_high + (p_what = 'weekday')::integer) IS NOT TRUE THEN
      PERFORM braid.refuse_cron(p_cron, format('the %s must be from %s to %s, and a range must rise, not %s',
                                               p_what, p_low, p_high + (p_what = 'weekday')::integer, to_json(v_item)));
    ELSIF v_step = 0 THEN
      PERFORM braid.refuse_cron(p_cron, format('the step of the %s must be at least 1', p_what));
    END IF;
    FOR v_value IN v_first..v_last BY coalesce(v_step, 1) LOOP
      v_values := v_values || CASE WHEN v_value > p_high THEN 0 ELSE v_value END;
    END LOOP;
  END LOOP;
  RETURN ARRAY(SELECT DISTINCT v FROM unnest(v_values) v ORDER BY v);
END $$;

-- The seconds of a duration as Go writes it, such as 1h30m, or null.
CREATE OR REPLACE FUNCTION braid.duration_seconds(p_text text) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (SELECT sum(m[1]::numeric * CASE m[2] WHEN 'h' THEN 3600 WHEN 'm' THEN 60 WHEN 's' THEN 1 ELSE 0.001 END)
        FROM regexp_matches(p_text, '([0-9.]+)(h|ms|m|s)', 'g') m
        WHERE p_text ~ '^(([0-9]+[.]?[0-9]*|[.][0-9]+)(h|ms|m|s))+$');

CREATE OR REPLACE FUNCTION braid.parse_cron(p_cron text) RETURNS braid.cron
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  c       braid.cron;
  f       text[];
  v_every numeric;
BEGIN
  IF (octet_length(p_cron) <= 1024) IS NOT TRUE THEN
    PERFORM braid.refuse_cron(coalesce(p_cron, ''), 'it must be text of up to 1024 bytes');
  END IF;
  f := array_remove(string_to_array(translate(p_cron, E'\t\n\r', '   '), ' '), '');
  IF strpos(p_cron, 'TZ=') > 0 THEN
    PERFORM braid.refuse_cron(p_cron, 'the time zone is given apart from it');
  ELSIF f[1] = '@every' THEN
    v_every := braid.duration_seconds(array_to_string(f[2:], ' '));
    IF (v_every BETWEEN 1 AND 3110400000 AND v_every = trunc(v_every)) IS NOT TRUE THEN
      PERFORM braid.refuse_cron(p_cron, '@every takes a whole number of seconds, from 1s to 100 years, such as 90s or 1h30m');
    END IF;
    c.every := v_every;
    RETURN c;
  ELSIF starts_with(f[1], '@') THEN
    f := string_to_array(CASE array_to_string(f, ' ')
      WHEN '@hourly' THEN '0 * * * *' WHEN '@daily' THEN '0 0 * * *' WHEN '@midnight' THEN '0 0 * * *' WHEN '@weekly' THEN '0 0 * * 0'
      WHEN '@monthly' THEN '0 0 1 * *' WHEN '@yearly' THEN '0 0 1 1 *' WHEN '@annually' THEN '0 0 1 1 *' END, ' ');
    IF f IS NULL THEN
      PERFORM braid.refuse_cron(p_cron, 'a descriptor is @hourly, @daily, @weekly, @monthly, @yearly, or @every with a duration');
    END IF;
  END IF;

  IF cardinality(f) = 5 THEN
    f := '0'::text || f;
  ELSIF cardinality(f) <> 6 THEN
    PERFORM braid.refuse_cron(p_cron, format('it must have 5 fields, or 6 with seconds first, not %s', cardinality(f)));
  END IF;
  c.seconds := braid.cron_field(p_cron, f[1], 'second', 0, 59);
  c.minutes := braid.cron_field(p_cron, f[2], 'minute', 0, 59);
  c.hours := braid.cron_field(p_cron, f[3], 'hour', 0, 23);
  c.days := braid.cron_field(p_cron, f[4], 'day', 1, 31);
  c.months := braid.cron_field(p_cron, f[5], 'month', 1, 12, '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}');
  c.weekdays := braid.cron_field(p_cron, f[6], 'weekday', 0, 6, '{sun,mon,tue,wed,thu,fri,sat}');
  c.either_day := NOT string_to_array(f[4] || ',' || f[6], ',') && '{*,?,*/1,?/1}';
  RETURN c;
END $$;
