-- When a cron expression ticks in a time zone. Times are whole seconds since 1970: an instant counts them
-- in UTC, and a reading on the zone's wall clock. The zone is the setting TimeZone, since AT TIME ZONE
-- takes a name such as CET for one offset. The clocks are taken to change once at most in two days.

-- Enters a zone, or says that there is none of that name. The caller has a SET TimeZone clause, which leaves it again.
-- Why: PostgreSQL takes any word with a number for a zone, and UTC+3 for one west of Greenwich.
CREATE OR REPLACE FUNCTION braid.enter_zone(p_zone text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF p_zone ~ '^[+-]([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}$' THEN
    RETURN set_config('TimeZone', format('INTERVAL %L', p_zone), true) IS NOT NULL;
  END IF;
  RETURN CASE WHEN p_zone ~* '^(?!nan$|inf)([a-z][a-z_/-]*|Etc/GMT([+-]?0|[+-][1-9]|[+-]1[0-2]|-1[34])|EST5EDT|CST6CDT|MST7MDT|PST8PDT)$'
              THEN set_config('TimeZone', p_zone, true) IS NOT NULL ELSE false END;
EXCEPTION WHEN invalid_parameter_value THEN
  RETURN false;
END $$;

-- The zone that stands for a client's own: the first of its names that is known here, or else one that has
-- the same offsets at some instants. It is null if there is none.
CREATE OR REPLACE FUNCTION braid.zone_like(p_names text[], p_instants bigint[], p_offsets integer[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' AS $$
BEGIN
  RETURN coalesce(
    (SELECT name FROM unnest(p_names) name WHERE braid.enter_zone(name) LIMIT 1),
    (SELECT min(z.name COLLATE "C") FROM pg_timezone_names z
     WHERE z.name ~ '^[A-Z][a-z]+/' AND NOT EXISTS (
       SELECT FROM unnest(p_instants, p_offsets) s(instant, utc_offset)
       WHERE date_part('epoch', to_timestamp(s.instant) AT TIME ZONE z.name) <> s.instant + s.utc_offset)));
END $$;

CREATE OR REPLACE FUNCTION braid.offset_at(p_instant bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN date_part('timezone', to_timestamp(p_instant));

-- The instant at which the offset changes, between two that differ.
CREATE OR REPLACE FUNCTION braid.clock_change(p_before bigint, p_after bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  WHILE p_after - p_before > 1 LOOP
    IF braid.offset_at((p_before + p_after) / 2) = braid.offset_at(p_before) THEN
      p_before := (p_before + p_after) / 2;
    ELSE
      p_after := (p_before + p_after) / 2;
    END IF;
  END LOOP;
  RETURN p_after;
END $$;

-- The first reading from p_from on that matches, or null. Two leap days can be eight years apart.
CREATE OR REPLACE FUNCTION braid.matching_reading(c braid.cron, p_from bigint) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_date   date;
  v_hour   integer;
  v_minute integer;
  v_second integer;
  v_start  bigint;
BEGIN
  FOR v_day IN p_from / 86400 .. p_from / 86400 + 8 * 366 LOOP
    v_date := date '1970-01-01' + v_day;
    CONTINUE WHEN date_part('month', v_date)::integer <> ALL (c.months)
      OR (date_part('day', v_date)::integer = ANY (c.days))::integer + (date_part('dow', v_date)::integer = ANY (c.weekdays))::integer
         < CASE WHEN c.either_day THEN 1 ELSE 2 END;
    FOREACH v_hour IN ARRAY c.hours LOOP
      v_start := v_day::bigint * 86400 + v_hour * 3600;
      CONTINUE WHEN v_start + 3600 <= p_from;
      FOREACH v_minute IN ARRAY c.minutes LOOP
        CONTINUE WHEN v_start + v_minute * 60 + 60 <= p_from;
        FOREACH v_second IN ARRAY c.seconds LOOP
          IF v_start + v_minute * 60 + v_second >= p_from THEN
            RETURN v_start + v_minute * 60 + v_second;
          END IF;
        END LOOP;
      END LOOP;
    END LOOP;
  END LOOP;
  RETURN NULL;
END $$;

-- The first instant at which the wall clock shows a reading, or has jumped over it.
CREATE OR REPLACE FUNCTION braid.first_instant_of(p_reading bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_by_old bigint := p_reading - braid.offset_at(p_reading - 86400);
  v_by_new bigint := p_reading - braid.offset_at(p_reading + 86400);
BEGIN
  RETURN CASE p_reading WHEN v_by_old + braid.offset_at(v_by_old) THEN v_by_old
                        WHEN v_by_new + braid.offset_at(v_by_new) THEN v_by_new
                        ELSE braid.clock_change(v_by_new, v_by_old) END;
END $$;

-- A schedule that names its hours follows the wall clock: a time that happens twice ticks the first time,
-- and one that is skipped ticks when the clock has jumped. One that runs in every hour follows real time.
CREATE OR REPLACE FUNCTION braid.tick_after(c braid.cron, p_after bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_reading bigint := p_after + braid.offset_at(p_after);
  v_from    bigint := p_after + 1;
  v_tick    bigint;
  v_end     bigint;
BEGIN
  IF c.every IS NOT NULL THEN
    RETURN p_after + c.every - (p_after + 62135596800) % c.every; -- periods count from the year 1, which began on a Monday
  ELSIF cardinality(c.hours) < 24 THEN
    LOOP
      v_reading := braid.matching_reading(c, v_reading + 1);
      v_tick := braid.first_instant_of(v_reading);
      EXIT WHEN v_tick IS NULL OR v_tick > p_after;
    END LOOP;
    RETURN v_tick;
  END IF;

  -- A change of the clocks matters only within a day of the start, or of the tick.
  LOOP
    v_tick := braid.matching_reading(c, v_from + braid.offset_at(v_from)) - braid.offset_at(v_from);
    v_end := least(v_tick, v_from + 86400);
    IF braid.offset_at(v_end) <> braid.offset_at(v_from) THEN
      v_from := braid.clock_change(v_from, v_end);
    ELSIF v_tick > v_end THEN
      v_from := greatest(v_end, v_tick - 86400);
    ELSE
      RETURN v_tick;
    END IF;
  END LOOP;
END $$;

-- The latest tick up to p_until, or p_from if none came after that; and the tick that follows.
-- It refuses a bad expression or zone.
CREATE OR REPLACE FUNCTION braid.ticks(p_cron text, p_zone text, p_from timestamptz, p_until timestamptz, OUT latest timestamptz, OUT next timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' AS $$
DECLARE
  c        braid.cron := braid.parse_cron(p_cron);
  v_latest bigint := floor(extract(epoch FROM p_from));
  v_until  bigint := floor(extract(epoch FROM p_until));
  v_next   bigint;
  v_middle bigint;
  v_probe  bigint;
BEGIN
  IF NOT braid.enter_zone(p_zone) THEN
    RAISE invalid_parameter_value USING MESSAGE = format(
      'the database knows no time zone %s; give a name such as Europe/Berlin, or an offset such as +05:30', to_json(left(p_zone, 100)));
  END IF;
  -- Halving spares a walk over every tick of a long outage.
  LOOP
    v_next := braid.tick_after(c, v_latest);
    IF v_next IS NULL THEN
      PERFORM braid.refuse_cron(p_cron, 'no date matches it');
    END IF;
    EXIT WHEN v_next > v_until;
    v_middle := (v_next + v_until) / 2;
    v_probe := braid.tick_after(c, v_middle);
    IF v_probe <= v_until THEN
      v_latest := v_probe;
    ELSE
      v_latest := v_next;
      v_until := v_middle;
    END IF;
  END LOOP;
  latest := to_timestamp(v_latest);
  next := to_timestamp(v_next);
END $$;
