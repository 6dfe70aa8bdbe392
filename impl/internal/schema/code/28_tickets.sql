-- Picking through a group's index, key by key in the order of their tickets.
-- Keeps: WithinLimit, FairKeys, KeyOrder.  Locks: the caller holds the queue's, exclusively.

-- The keys that have room, by ticket. If there may be others, horizon is the last ticket.
CREATE OR REPLACE FUNCTION braid.next_keys(
  m braid.queue_meta, b braid.group_books, p_before bigint, p_most integer, p_running jsonb, p_now timestamptz,
  OUT rows tid[], OUT rooms integer[], OUT horizon bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
BEGIN
  SELECT array_agg(t.at), array_agg(t.room), CASE count(*) WHEN p_most THEN max(t.ticket) END INTO rows, rooms, horizon
  FROM (SELECT t.ctid AS at, t.ticket, k.room
        FROM braid.key_tickets t, braid.key_room(m, braid.lane_queue(b.lane_group << 6), p_running, t.key, p_now) k
        WHERE -t.lane_group = -b.lane_group AND t.ticket >= b.least_ticket AND t.ticket < p_before AND k.room > 0
        ORDER BY t.ticket LIMIT p_most) t;
END $$;

-- Picks up to p_most entries of some keys, reading p_depth of each, and brings those keys' tickets up to date.
-- In a fair queue each key has one turn in a lap. Otherwise all is one lap, and each entry's ticket is its rank.
-- It stops where something unread could come first: another key, past p_horizon, or a key's entry past p_depth.
CREATE OR REPLACE FUNCTION braid.serve_keys(
  b braid.group_books, f braid.front, p_rows tid[], p_rooms integer[], p_horizon bigint, p_depth integer, p_most integer, p_bytes bigint,
  OUT picks braid.picks, OUT bytes bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_stamp bigint := nextval('braid.stamps');
  v_first bigint := braid.first_rank(f);
BEGIN
  WITH fetched AS (
    SELECT k.at, t.key, t.head, t.served, t.ticket AS stored, e.rank, e.pack, e.bytes, row_number() OVER key AS nth,
           e.rank IS NOT NULL AND row_number() OVER key <= k.room AS has_room, CASE WHEN b.fair THEN row_number() OVER key ELSE 1 END AS lap,
           CASE WHEN NOT b.fair THEN e.rank WHEN t.ticket < 0 THEN t.ticket ELSE greatest(first_value(e.rank) OVER key, t.served) END AS ticket
    FROM unnest(p_rows, p_rooms) k(at, room)
    CROSS JOIN LATERAL (SELECT * FROM braid.key_tickets t WHERE t.ctid = k.at OFFSET 0) t
    LEFT JOIN LATERAL (SELECT * FROM braid.entries_of_key(b.lane_group, t.key, greatest(t.head, v_first), f.cursors)
                       LIMIT least(p_depth, k.room) + 1) e ON true
    WINDOW key AS (PARTITION BY k.at ORDER BY e.rank ROWS UNBOUNDED PRECEDING)
  ), judged AS MATERIALIZED (
    SELECT e.*, row_number() OVER turns AS turn,
           e.has_room AND row_number() OVER turns <= p_most AND sum(e.bytes) OVER turns - e.bytes < p_bytes
             AND NOT bool_or(e.nth > p_depth) OVER turns AND (p_horizon IS NULL OR e.lap = 1 AND e.ticket <= p_horizon) AS picked
    FROM fetched e WINDOW turns AS (ORDER BY NOT e.has_room, e.lap, e.ticket ROWS UNBOUNDED PRECEDING)
  ), after AS MATERIALIZED (
    SELECT e.at, e.key, e.head AS old_head, e.stored, min(e.rank) FILTER (WHERE NOT e.picked) AS head, bool_or(e.picked) AS picked,
           coalesce(braid.rank_of(v_stamp, max(e.turn) FILTER (WHERE e.picked AND b.fair)), e.served) AS served
    FROM judged e GROUP BY e.at, e.key, e.head, e.served, e.stored
  ), passed AS (
    DELETE FROM braid.key_runs k WHERE k.ctid = ANY (ARRAY(
      SELECT k.ctid FROM after a, LATERAL (SELECT k.ctid FROM braid.key_runs k WHERE k.lane_group = b.lane_group AND k.key = a.key
                                             AND k.last_rank >= a.old_head AND k.last_rank < coalesce(a.head, 1::bigint << 62) OFFSET 0) k))
  ), emptied AS (
    DELETE FROM braid.key_tickets t WHERE t.ctid = ANY (ARRAY(SELECT a.at FROM after a WHERE a.head IS NULL))
  ), renewed AS (
    UPDATE braid.key_tickets t
    SET head = a.head, served = a.served,
        ticket = CASE WHEN NOT b.fair THEN a.head WHEN a.stored < 0 AND NOT a.picked THEN a.stored ELSE greatest(a.head, a.served) END
    FROM after a WHERE t.ctid = a.at AND a.head <> a.old_head)
  SELECT array_agg(e.rank), array_agg(e.pack), array_agg(e.key), coalesce(sum(e.bytes), 0)
  INTO picks.ranks, picks.packs, picks.keys, bytes FROM judged e WHERE e.picked;
END $$;

-- Picks through the index, among the keys whose tickets are under p_before. cut says that it stopped for its own bounds.
CREATE OR REPLACE FUNCTION braid.pick_by_ticket(
  m braid.queue_meta, INOUT book braid.group_books, f braid.front, p_before bigint, p_most integer, p_running bytea[], p_now timestamptz,
  OUT picks braid.picks, OUT cut boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_bytes bigint := 16 * 1024 * 1024;
  v_reach bigint := 1; -- doubles, since a round may find only tickets that are out of date, or one key's entries
  v_read  integer := 0;
  v_left  integer := p_most;
  k       record;
  s       record;
BEGIN
  cut := false;
  IF book.fair <> m.fair THEN
    UPDATE braid.key_tickets t SET ticket = CASE WHEN m.fair THEN greatest(t.head, t.served) ELSE t.head END WHERE t.lane_group = book.lane_group;
    book.fair := m.fair;
    book.least_ticket := 0;
  END IF;
  book.least_ticket := coalesce((SELECT t.ticket FROM braid.key_tickets t WHERE -t.lane_group = -book.lane_group AND t.ticket >= book.least_ticket
                                 ORDER BY t.ticket LIMIT 1), book.least_ticket);
  WHILE v_left > 0 AND NOT cut LOOP
    k := braid.next_keys(m, book, p_before, least(v_left * v_reach, greatest(v_left, 1000))::integer, braid.tally(p_running), p_now);
    EXIT WHEN k.rows IS NULL;
    s := braid.serve_keys(
      book, f, k.rows, CASE WHEN p_before = 0 THEN array_fill(1, ARRAY[cardinality(k.rows)]) ELSE k.rooms END, k.horizon,
      p_depth => least(ceil(v_left::numeric / cardinality(k.rows)) * v_reach, v_left)::integer, p_most => v_left, p_bytes => v_bytes);
    PERFORM braid.spend_key_tokens(m, braid.lane_queue(book.lane_group << 6), (s.picks).keys, p_now);
    picks := ROW(picks.ranks || (s.picks).ranks, picks.packs || (s.picks).packs, picks.keys || (s.picks).keys);
    p_running := p_running || CASE WHEN m.max_running_per_key IS NOT NULL THEN (s.picks).keys END;
    v_left := p_most - braid.count_of(picks);
    v_bytes := v_bytes - s.bytes;
    v_read := v_read + cardinality(k.rows);
    v_reach := CASE WHEN braid.count_of(s.picks) > 0 AND m.fair THEN 1 ELSE least(v_reach * 2, 10000) END;
    cut := v_left > 0 AND (v_bytes <= 0 OR v_read >= 20000);
  END LOOP;
END $$;
