-- Strays: packs that committed with no stamp, or with one that a look has passed by. They still run.

-- Of some packs of a group that have no place, those that no look would find. Behind a backlog it cannot tell, and names none.
CREATE OR REPLACE FUNCTION braid.strays_among(p_group bigint, p_packs bigint[]) RETURNS SETOF bigint LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT s.pack FROM (SELECT array_agg(l.pack) AS packs FROM braid.look(p_group, 1000) l HAVING count(*) < 1000) seen,
                     LATERAL (SELECT unnest(p_packs) EXCEPT SELECT unnest(seen.packs)) s(pack);
END;

-- The strays among a slot's newest packs, or all of them if p_newest is null.
CREATE OR REPLACE FUNCTION braid.strays(p_slot integer, p_newest integer) RETURNS TABLE (pack bigint, lane bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT s.pack, u.lane
  FROM (SELECT p.lane, array_agg(p.id) AS packs
        FROM (SELECT p.id, p.lane FROM braid.packs p WHERE p.slot = p_slot ORDER BY p.id DESC LIMIT p_newest) p
        WHERE NOT EXISTS (SELECT FROM braid.ranges r WHERE r.slot = p_slot AND r.pack = p.id OFFSET 0) GROUP BY p.lane) u,
       LATERAL (SELECT pack FROM braid.strays_among(braid.lane_group(u.lane), u.packs) pack OFFSET 0) s;
END;

-- Stamps a slot's strays, as when the trigger was turned off, in the order that they were written.
-- Action: Adopt.  Keeps: NoLoss.
-- Locks:  the caller holds the survey lock.
CREATE OR REPLACE FUNCTION braid.adopt(p_slots integer[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM braid.current_slot();
  WITH stray AS MATERIALIZED (
    SELECT slot, s.pack, s.lane, pg_current_xact_id() AS xid FROM unnest(p_slots) slot, braid.strays(slot, NULL) s ORDER BY s.pack
  ), passed AS (
    DELETE FROM braid.arrivals a WHERE EXISTS (SELECT FROM stray) AND a.slot = ANY (p_slots) AND (a.pack IN (SELECT s.pack FROM stray s)) IS TRUE)
  INSERT INTO braid.arrivals (lane_group, stamp, xid, began_at, stamped_at, lane, pack, slot)
  SELECT braid.lane_group(s.lane), nextval('braid.stamps'), s.xid, transaction_timestamp(), braid.now(), s.lane, s.pack, s.slot FROM stray s;
END $$;

-- Looks for strays among each slot's newest packs. Sealing finds any that lie deeper.
CREATE OR REPLACE FUNCTION braid.adopt_strays() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF braid.try_survey_lock() THEN
    PERFORM braid.enter_gate();
    IF EXISTS (SELECT FROM generate_series(0, 3) slot, braid.strays(slot, 100)) THEN
      PERFORM braid.adopt('{0,1,2,3}');
    END IF;
  END IF;
END $$;
