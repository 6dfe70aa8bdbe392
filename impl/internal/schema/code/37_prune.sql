-- Rotation and prune.  Keeps: SafePrune.

-- The settings have no row in a database that was built from a dump of the schema alone.
CREATE OR REPLACE FUNCTION braid.keep_finished() RETURNS interval LANGUAGE sql STABLE
RETURN coalesce((SELECT s.keep_finished FROM braid.settings s), '30 seconds');

CREATE OR REPLACE VIEW braid.slot_sizes AS
SELECT slot::smallint, pg_relation_size(('braid.packs_' || slot::text)::regclass) AS pack_bytes FROM generate_series(0, 3) slot;

-- Moves writers to the smallest other slot, once the current one has served its time.
-- An idle ring stays as it is.
-- Action: Rotate.
CREATE OR REPLACE FUNCTION braid.rotate() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_current   smallint;
  v_served_ms bigint;
  v_next      smallint;
BEGIN
  IF NOT braid.try_maintenance_lock() THEN
    RETURN false;
  END IF;
  v_current := braid.current_slot();
  v_served_ms := braid.rotation_mark(0) / 4 - pg_sequence_last_value('braid.ring') / 4;
  IF abs(v_served_ms) < extract(epoch FROM braid.keep_finished()) * 1000 THEN
    RETURN false;
  END IF;
  SELECT s.slot INTO v_next FROM braid.slot_sizes s
  WHERE s.slot <> v_current AND s.pack_bytes < (SELECT c.pack_bytes FROM braid.slot_sizes c WHERE c.slot = v_current)
  ORDER BY s.pack_bytes, (s.slot - v_current + 4) % 4 LIMIT 1;
  IF FOUND THEN
    PERFORM setval('braid.ring', braid.rotation_mark(v_next));
  END IF;
  RETURN v_next IS NOT NULL;
END $$;

-- Stands for the set of packs in a slot, and counts those that have a place.
CREATE OR REPLACE FUNCTION braid.slot_census(p_slot integer, OUT packs bigint, OUT digest numeric, OUT placed bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = on AS $$
BEGIN
  SELECT count(*), coalesce(sum(hashint8extended(p.id, 0)), 0), (SELECT count(*) FROM braid.ranges r WHERE r.slot = p_slot)
  INTO packs, digest, placed FROM braid.packs p WHERE p.slot = p_slot;
END $$;

-- Prune's first check, which blocks no one. If the slot is worth pruning it returns the slot's census
-- and the stragglers: packs with an entry that has not ended, or ended within keep_finished.
-- A slot may have 50, or when no slot is empty, a quarter of its packs unfinished, but none with no place.
-- Action: PruneCheck.
CREATE OR REPLACE FUNCTION braid.prune_check(p_slot integer, OUT census text, OUT stragglers bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_census record;
  v_since  timestamptz := braid.now() - braid.keep_finished();
  v_most   bigint := 50;
  v_recent integer := 0;
  r        record;
BEGIN
  IF p_slot = braid.current_slot() OR (SELECT s.pack_bytes = 0 FROM braid.slot_sizes s WHERE s.slot = p_slot)
     OR NOT braid.try_survey_lock() THEN
    RETURN;
  END IF;
  PERFORM braid.enter_gate();
  -- A look at the newest packs turns most slots down before the census reads them all.
  IF 50 < (SELECT count(*) FROM (SELECT * FROM braid.ranges g WHERE g.slot = p_slot ORDER BY g.pack DESC LIMIT 51) g,
                                braid.ended_between(g.slot, g.lane, g.first_seq, g.last_seq) e
           WHERE e.last_ended_at > v_since
              OR e.ended = 0 AND (SELECT min(s.pack_bytes) = 0 FROM braid.slot_sizes s)) THEN
    RETURN;
  END IF;
  v_census := braid.slot_census(p_slot);
  IF v_census.placed < v_census.packs THEN
    PERFORM braid.adopt(ARRAY[p_slot]);
    RETURN;
  END IF;
  IF (SELECT min(s.pack_bytes) > 0 FROM braid.slot_sizes s) THEN
    v_most := greatest(v_most, v_census.packs / 4);
  END IF;

  stragglers := '{}';
  FOR r IN
    SELECT g.pack, e.last_ended_at > v_since AS recent
    FROM braid.ranges g, braid.ended_between(g.slot, g.lane, g.first_seq, g.last_seq) e
    WHERE g.slot = p_slot AND (e.ended <= g.last_seq - g.first_seq OR e.last_ended_at > v_since)
    ORDER BY g.pack DESC LIMIT v_most + 1
  LOOP
    stragglers := stragglers || r.pack;
    v_recent := v_recent + (r.recent IS TRUE)::integer;
    EXIT WHEN v_recent > 50;
  END LOOP;
  IF v_recent > 50 OR cardinality(stragglers) > v_most OR cardinality(stragglers) >= greatest(v_census.packs, 1) THEN
    stragglers := NULL;
  ELSE
    census := v_census::text;
  END IF;
END $$;

-- Shuts Braid's other transactions out of the ring, or returns false.
-- Locks: maintenance, tried; the gate, for which it waits 100 ms at most.
CREATE OR REPLACE FUNCTION braid.close_gate(p_slot integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
BEGIN
  IF NOT braid.try_maintenance_lock() OR p_slot = braid.current_slot() THEN
    RETURN false;
  END IF;
  PERFORM pg_advisory_xact_lock(braid.lock_space(), braid.lock_number(2));
  RETURN true;
EXCEPTION WHEN lock_not_available THEN
  RETURN false;
END $$;

-- Moves packs that have places to the current slot, with all their rows but the arrivals. The gate is closed.
CREATE OR REPLACE FUNCTION braid.carry(p_slot integer, p_packs bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_to smallint := braid.current_slot();
  r    record;
BEGIN
  WITH moved AS (UPDATE braid.packs p SET slot = v_to WHERE p.slot = p_slot AND p.id = ANY (p_packs) RETURNING p.id, p.job_ids)
  UPDATE braid.reentries e SET slot = v_to
  WHERE e.slot = p_slot AND e.job_id = ANY (ARRAY(SELECT unnest(m.job_ids) FROM moved m)) AND (e.pack = ANY (p_packs)) IS TRUE;
  FOR r IN UPDATE braid.ranges g SET slot = v_to WHERE g.slot = p_slot AND g.pack = ANY (p_packs) RETURNING g.* LOOP
    INSERT INTO braid.outcomes (lane, lane_seq, ended_at, outcome, slot)
    SELECT o.lane, o.lane_seq, o.ended_at, o.outcome, v_to FROM braid.outcomes o
    WHERE o.slot = p_slot AND o.lane = r.lane AND o.lane_seq BETWEEN r.first_seq AND r.last_seq;
    INSERT INTO braid.receipts (lane, first_seq, last_seq, claimed_at, expires_at, token, size, slot, worker, has_ties)
    SELECT c.lane, cut.first_seq, cut.last_seq, c.claimed_at, c.expires_at, c.token, cut.last_seq - cut.first_seq + 1, v_to,
           c.worker, c.has_ties
    FROM (SELECT * FROM braid.receipts c WHERE c.slot = p_slot AND c.lane = r.lane AND c.last_seq >= r.first_seq
          ORDER BY c.last_seq LIMIT r.last_seq - r.first_seq + 1) c,
         LATERAL (SELECT greatest(c.first_seq, r.first_seq) AS first_seq, least(c.last_seq, r.last_seq) AS last_seq) cut
    WHERE c.first_seq <= r.last_seq;
  END LOOP;
END $$;

-- Carries a large backlog away in small steps, ahead of the prune, so that no pause is long. Only packs
-- that nothing has touched can go without the TRUNCATE: an old snapshot would still find their receipts.
CREATE OR REPLACE FUNCTION braid.evacuate(p_slot integer, p_packs bigint[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT braid.close_gate(p_slot) THEN
    RETURN false;
  END IF;
  PERFORM braid.carry(p_slot, ARRAY(
    SELECT g.pack FROM braid.ranges g, braid.ended_between(g.slot, g.lane, g.first_seq, g.last_seq) e
    WHERE g.slot = p_slot AND g.pack = ANY (p_packs) AND e.ended = 0
      AND g.first_seq > (SELECT c.claimed_seq FROM braid.lane_cursors c WHERE c.lane = g.lane)));
  RETURN true;
END $$;

-- pg_dump takes its snapshot some time before its table locks. A TRUNCATE in between would leave
-- it an empty slot, and no sight of where that slot's unfinished jobs went.
CREATE OR REPLACE FUNCTION braid.give_way_to_backup() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM pg_stat_clear_snapshot();
  IF EXISTS (SELECT FROM pg_stat_activity a WHERE a.datname = current_database() AND a.application_name LIKE 'pg_dump%') THEN
    RAISE lock_not_available;
  END IF;
END $$;

-- Reclaims a slot that prune_check passed. Returns 'pruned', 'blocked' or 'changed'.
-- Action: Prune.
-- Locks:  the gate; then the slot's tables, never waiting, so that nothing queues behind a backup.
-- Why:    a pack may have been committed since the check. Nothing else can matter: ended entries stay ended.
CREATE OR REPLACE FUNCTION braid.prune(p_slot integer, p_census text, p_stragglers bigint[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_tables text := (SELECT string_agg(format('braid.%I', t || '_' || p_slot::text), ', ') FROM unnest(braid.ring_tables()) t);
BEGIN
  PERFORM braid.give_way_to_backup();
  IF NOT braid.close_gate(p_slot) THEN
    RETURN 'blocked';
  END IF;
  EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE NOWAIT', v_tables);
  IF braid.slot_census(p_slot)::text <> p_census THEN
    RETURN 'changed';
  END IF;

  UPDATE braid.lanes l
  SET published_floor = greatest(l.published_floor, (SELECT max(r.last_seq) FROM braid.ranges r WHERE r.slot = p_slot AND r.lane = l.lane)),
      claimed_floor = greatest(l.claimed_floor, (SELECT max(c.last_seq) FROM braid.receipts c WHERE c.slot = p_slot AND c.lane = l.lane))
  WHERE l.lane = ANY (ARRAY(SELECT braid.lanes_in_slot(p_slot)));
  PERFORM braid.carry(p_slot, p_stragglers);
  EXECUTE format('TRUNCATE %s', v_tables);
  PERFORM braid.give_way_to_backup(); -- one may have started meanwhile
  RETURN 'pruned';
EXCEPTION WHEN lock_not_available THEN
  RETURN 'blocked';
END $$;
