-- An index, by key, of the entries that wait in a group: all shards of a queue and priority. It is built only when the
-- lanes' own order will not do. It points into the ring, which stays the judge of what waits, so no ending writes it.
-- Locks: whoever writes holds the queue's, exclusively.

-- The row type of what waits next in a group. more says that there may be others; cursors are by shard.
CREATE OR REPLACE VIEW braid.front AS
SELECT NULL::braid.stretch[] AS stretches, 0::bigint AS places, 0::bigint AS bytes, false AS more, NULL::bigint[] AS cursors WHERE false;

-- The first packs of a group in place order, past its cursors and past p_after: up to p_packs, with about p_places.
CREATE OR REPLACE FUNCTION braid.front_of(p_group bigint, p_after bigint[], p_places integer, p_packs integer) RETURNS braid.front
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  f         braid.front;
  l         record;
  v_lanes   bigint[];
  v_froms   bigint[];
  v_tos     bigint[];
  v_horizon bigint; -- past it, some lane has not been read
BEGIN
  FOR l IN
    SELECT c.lane, c.claimed_seq, head.from_seq, bound.last_seq AS to_seq, bound.place_order
    FROM (SELECT c.*, greatest(c.claimed_seq, p_after[braid.lane_shard(c.lane)]) AS after FROM braid.lane_cursors c
          WHERE c.lane BETWEEN p_group << 6 AND (p_group << 6) + 63 OFFSET 0) c
    LEFT JOIN LATERAL (SELECT greatest(r.first_seq, c.after + 1) AS from_seq FROM braid.ranges r
                       WHERE r.lane = c.lane AND r.last_seq > c.after ORDER BY r.last_seq LIMIT 1) head ON true
    LEFT JOIN LATERAL (SELECT r.last_seq, r.place_order FROM braid.ranges r
                       WHERE r.lane = c.lane AND r.last_seq >= head.from_seq + p_places ORDER BY r.last_seq LIMIT 1) bound ON true
  LOOP
    f.cursors[braid.lane_shard(l.lane)] := l.claimed_seq;
    CONTINUE WHEN l.from_seq IS NULL;
    v_lanes := v_lanes || l.lane;
    v_froms := v_froms || l.from_seq;
    v_tos := v_tos || coalesce(l.to_seq, 1::bigint << 62);
    v_horizon := least(v_horizon, l.place_order);
  END LOOP;

  SELECT array_agg(ROW(r.lane, r.slot, r.pack, r.place_order, r.first_seq, r.last_seq - r.size + 1, r.last_seq,
                       r.published_at, r.has_unique)::braid.stretch),
         coalesce(sum(r.size), 0), coalesce(sum(r.bytes), 0),
         v_horizon IS NOT NULL OR count(*) = p_packs OR coalesce(bool_or(r.before + r.size >= p_places AND r.followed), false)
  INTO f.stretches, f.places, f.bytes, f.more
  FROM (SELECT r.*, sum(r.size) OVER (ORDER BY r.place_order ROWS UNBOUNDED PRECEDING) - r.size AS before,
               lead(true) OVER (ORDER BY r.place_order ROWS UNBOUNDED PRECEDING) AS followed
        FROM unnest(v_lanes, v_froms, v_tos) w(lane, from_seq, to_seq),
             LATERAL (SELECT r.*, r.last_seq - greatest(r.first_seq, w.from_seq) + 1 AS size FROM braid.ranges r
                      WHERE r.lane = w.lane AND r.last_seq BETWEEN w.from_seq AND w.to_seq ORDER BY r.last_seq LIMIT p_packs) r
        WHERE (r.place_order > v_horizon) IS NOT TRUE ORDER BY r.place_order LIMIT p_packs) r
  WHERE r.before < p_places;
  RETURN f;
END $$;

-- The rank of a front's first place.
CREATE OR REPLACE FUNCTION braid.first_rank(f braid.front) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN braid.rank_of((f.stretches[1]).place_order, (f.stretches[1]).first_seq - (f.stretches[1]).pack_seq);

-- The first p_most places of a front that was asked for as many, and whose last pack may have more.
CREATE OR REPLACE FUNCTION braid.first_places(f braid.front, p_most integer) RETURNS braid.stretch[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_last braid.stretch := f.stretches[cardinality(f.stretches)];
BEGIN
  v_last.last_seq := v_last.last_seq - greatest(f.places - p_most, 0);
  RETURN f.stretches[:cardinality(f.stretches) - 1] || v_last;
END $$;

-- A group's book, or a blank one.
CREATE OR REPLACE FUNCTION braid.group_book(p_group bigint, p_fair boolean) RETURNS braid.group_books
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  b braid.group_books;
BEGIN
  SELECT * INTO b FROM braid.group_books o WHERE o.lane_group = p_group ORDER BY o.turn DESC LIMIT 1;
  IF NOT FOUND THEN
    SELECT p_group, 0, 0, 0, 0, 0, p_fair, false
    INTO b.lane_group, b.turn, b.served, b.least_ticket, b.sweep_end, b.until_survey, b.fair, b.behind;
  END IF;
  RETURN b;
END $$;

CREATE OR REPLACE FUNCTION braid.write_group_book(b braid.group_books, p_served boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_stamp bigint := nextval('braid.stamps');
BEGIN
  WITH replaced AS (DELETE FROM braid.group_books o WHERE o.lane_group = b.lane_group AND o.turn = b.turn)
  INSERT INTO braid.group_books (lane_group, turn, served, least_ticket, sweep_end, until_survey, fair, behind, indexed)
  VALUES (b.lane_group, v_stamp, CASE WHEN p_served THEN v_stamp ELSE b.served END, b.least_ticket, b.sweep_end, b.until_survey,
          b.fair, b.behind, b.indexed);
END $$;

-- Whether all of a pack's jobs have the same key, or none. It returns a row so that it is inlined.
CREATE OR REPLACE FUNCTION braid.shares_a_key(p_keys bytea, p_ends integer[]) RETURNS TABLE (shares boolean) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT CASE WHEN p_keys IS NULL OR cardinality(p_ends) = 1 THEN true
              WHEN p_ends[1] > 0 AND substr(p_keys, p_ends[1] + 1) = substr(p_keys, 1, p_ends[1] * (cardinality(p_ends) - 1))
              THEN p_ends = ARRAY(SELECT generate_series(p_ends[1], p_ends[1] * cardinality(p_ends), p_ends[1]))
              ELSE false END;
END;

-- Adds a step of a group's new entries to its index, and gives a ticket to each key that has none.
-- A pack of one key is one run, so a tenant's bulk load costs by the pack.
-- Why: a sort would cost as much as all the rest, and grouping by hash keeps each key's entries in the order they came.
CREATE OR REPLACE FUNCTION braid.index_keys(b braid.group_books) RETURNS braid.group_books
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_sort = off SET enable_hashagg = on SET work_mem = '64MB' AS $$
DECLARE
  f braid.front := braid.front_of(b.lane_group, b.indexed, p_places => 200000, p_packs => 5000);
  s braid.stretch;
BEGIN
  b.behind := f.more;
  IF f.places = 0 THEN
    RETURN b;
  END IF;
  WITH keyed AS MATERIALIZED (
    SELECT coalesce(braid.packed_item(e.keys, e.key_ends, e.i), '') AS key,
           array_agg(braid.rank_of(e.place_order, e.i)) AS ranks, array_agg(e.pack) AS packs, array_agg(e.size) AS sizes
    FROM (SELECT w.place_order, w.pack, p.*,
                 generate_series((w.first_seq - w.pack_seq)::integer, (w.last_seq - w.pack_seq)::integer, p.size::integer) AS i
          FROM unnest(f.stretches) w,
               LATERAL (SELECT p.keys, p.key_ends, CASE WHEN one.shares THEN w.last_seq - w.first_seq + 1 ELSE 1 END::smallint AS size
                        FROM braid.packs p, braid.shares_a_key(p.keys, p.key_ends) one WHERE p.slot = w.slot AND p.id = w.pack OFFSET 0) p) e
    GROUP BY 1
  ), runs AS (
    INSERT INTO braid.key_runs (lane_group, key, last_rank, ranks, packs, sizes)
    SELECT b.lane_group, k.key, k.ranks[last] + k.sizes[last] - 1, k.ranks[k.first:last], k.packs[k.first:last], k.sizes[k.first:last]
    FROM (SELECT k.*, generate_series(1, cardinality(k.ranks), 100) AS first FROM keyed k) k,
         LATERAL (SELECT least(k.first + 99, cardinality(k.ranks)) AS last) l)
  INSERT INTO braid.key_tickets (lane_group, key, ticket, head, served)
  SELECT b.lane_group, k.key, k.ranks[1], k.ranks[1], 0 FROM keyed k ON CONFLICT DO NOTHING;

  FOREACH s IN ARRAY f.stretches LOOP
    b.indexed[braid.lane_shard(s.lane)] := s.last_seq;
  END LOOP;
  b.least_ticket := least(b.least_ticket, braid.first_rank(f));
  RETURN b;
END $$;

-- A key's waiting entries from a rank on, in order, as far as they are indexed. p_cursors are its group's.
CREATE OR REPLACE FUNCTION braid.entries_of_key(p_group bigint, p_key bytea, p_from bigint, p_cursors bigint[])
RETURNS TABLE (rank bigint, pack bigint, bytes bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT e.rank, e.pack, e.bytes
  FROM (SELECT run.pack, r.*, generate_series(greatest(run.rank, p_from), run.rank + run.size - 1) AS rank
        FROM (SELECT unnest(k.ranks) AS rank, unnest(k.packs) AS pack, unnest(k.sizes) AS size
              FROM (SELECT * FROM braid.key_runs k WHERE k.lane_group = p_group AND k.key = p_key AND k.last_rank >= p_from
                    ORDER BY k.last_rank OFFSET 0) k OFFSET 0) run,
             LATERAL (SELECT r.lane, r.slot, r.first_seq, r.bytes / (r.last_seq - r.first_seq + 1) AS bytes FROM braid.ranges r
                      WHERE r.pack = run.pack AND braid.rank_of(r.place_order, braid.rank_ordinal(run.rank)) = run.rank LIMIT 1) r
        WHERE run.rank + run.size > p_from OFFSET 0) e
  WHERE e.first_seq + braid.rank_ordinal(e.rank) > p_cursors[braid.lane_shard(e.lane)]
    AND NOT EXISTS (SELECT FROM braid.outcomes o
                    WHERE o.slot = e.slot AND o.lane = e.lane AND o.lane_seq = e.first_seq + braid.rank_ordinal(e.rank) OFFSET 0);
END;
