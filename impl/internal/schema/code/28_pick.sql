-- Which of a group's waiting entries a claim by key takes.
-- Keeps: WithinLimit, FairKeys, KeyOrder.  Locks: the caller holds the queue's, exclusively.

-- The row type of some entries.
CREATE OR REPLACE VIEW braid.picks AS
SELECT NULL::bigint[] AS ranks, NULL::bigint[] AS packs, NULL::bytea[] AS keys WHERE false;

CREATE OR REPLACE FUNCTION braid.count_of(p braid.picks) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN coalesce(cardinality(p.ranks), 0);

CREATE OR REPLACE FUNCTION braid.first_open(f braid.front, p_most integer) RETURNS braid.picks
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  p braid.picks;
BEGIN
  SELECT array_agg(e.rank), array_agg(e.pack), array_agg(e.key) INTO p FROM (SELECT * FROM braid.open_in(f.stretches) LIMIT p_most) e;
  RETURN p;
END $$;

-- The first p_most of some entries that their keys have room for, beside the running jobs of p_running.
CREATE OR REPLACE FUNCTION braid.with_room(
  m braid.queue_meta, p_queue_id bigint, p braid.picks, p_most integer, p_running bytea[], p_now timestamptz)
RETURNS braid.picks LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_tally jsonb := braid.tally(p_running);
BEGIN
  SELECT array_agg(e.rank), array_agg(e.pack), array_agg(e.key) INTO p
  FROM (SELECT e.* FROM (SELECT e.*, row_number() OVER (PARTITION BY e.key ORDER BY e.rank) AS nth
                         FROM unnest(p.ranks, p.packs, p.keys) e(rank, pack, key)) e,
                        braid.key_room(m, p_queue_id, v_tally, e.key, p_now) k
        WHERE e.nth <= k.room ORDER BY e.rank LIMIT p_most) e;
  RETURN p;
END $$;

-- The first p_most entries of a group that have room, given its front and the first p_most of that.
-- They are not sure if the front is too short to tell, or too heavy for one claim.
CREATE OR REPLACE FUNCTION braid.pick_in_order(
  m braid.queue_meta, p_queue_id bigint, f braid.front, p_first braid.picks, p_most integer, p_running bytea[], p_now timestamptz,
  OUT picks braid.picks, OUT sure boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  picks := braid.with_room(m, p_queue_id, p_first, p_most, p_running, p_now);
  IF braid.count_of(picks) < p_most AND f.places > p_most THEN
    picks := braid.with_room(m, p_queue_id, braid.first_open(f, f.places::integer), p_most, p_running, p_now);
  END IF;
  sure := (braid.count_of(picks) = p_most OR NOT f.more) AND f.bytes <= 16 * 1024 * 1024;
END $$;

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

-- Begins a sweep if many keys wait, and the next four entries for each are well mixed. Those are then served as they lie,
-- after one turn for each key that is not among them, whose ticket goes below zero.
-- Why: exact turns write a row for each job, and pull most jobs. A sweep costs a key a few rounds of waiting, and writes little.
CREATE OR REPLACE FUNCTION braid.survey_keys(b braid.group_books) RETURNS braid.group_books
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET work_mem = '64MB' AS $$
DECLARE
  c_crowd   constant integer := 256;
  c_most    constant integer := 50000; -- keys, whose entries are read with the queue's lock held
  c_owed    constant bigint := -(1::bigint << 62);
  v_waiting integer := (SELECT count(*) FROM (SELECT FROM braid.key_tickets t WHERE t.lane_group = b.lane_group LIMIT c_most + 1) t);
  f         braid.front;
  v_keys    bytea[];
  v_last    braid.stretch;
BEGIN
  b.until_survey := 4 * greatest(v_waiting, c_crowd);
  IF v_waiting NOT BETWEEN c_crowd AND c_most THEN
    RETURN b;
  END IF;
  f := braid.front_of(b.lane_group, NULL, 4 * v_waiting, 4 * v_waiting);
  WITH keys AS MATERIALIZED (
    SELECT e.key, count(*) AS jobs, min(e.nth) AS first
    FROM (SELECT e.key, row_number() OVER () AS nth FROM braid.open_in(f.stretches) e) e GROUP BY e.key)
  SELECT array_agg(k.key) INTO v_keys FROM keys k
  HAVING count(*) >= c_crowd AND sum(k.jobs) <= 6 * count(*) AND max(k.jobs) <= 20
     AND 2 * count(*) FILTER (WHERE k.first <= (SELECT count(*) FROM keys)) > count(*);
  IF NOT FOUND THEN
    RETURN b;
  END IF;
  UPDATE braid.key_tickets t SET ticket = t.ticket + c_owed
  WHERE t.lane_group = b.lane_group AND t.ticket + 0 > 0 AND t.key NOT IN (SELECT unnest(v_keys));
  IF FOUND THEN
    b.least_ticket := c_owed;
  END IF;
  -- What earlier sweeps passed.
  DELETE FROM braid.key_runs k WHERE k.lane_group = b.lane_group AND k.last_rank < braid.first_rank(f);
  v_last := f.stretches[cardinality(f.stretches)];
  b.sweep_end := braid.rank_of(v_last.place_order, v_last.last_seq - v_last.pack_seq);
  b.until_survey := 0;
  RETURN b;
END $$;

-- Picks up to p_most of a group's entries, and spends their keys' tokens. Usually they are its first places, as whole.
-- Otherwise they are picks, and all that waits under the rank in_lanes is among them.
-- next says what the claim does if it wants more: go on with the 'same' group or with 'other' ones, or 'stop' and come again.
-- p_again says that this claim has been here before.
-- Action: Pick.
CREATE OR REPLACE FUNCTION braid.pick(
  m braid.queue_meta, p_group bigint, p_most integer, p_leased braid.stretch[], p_now timestamptz, p_again boolean,
  OUT whole braid.stretch[], OUT picks braid.picks, OUT in_lanes bigint, OUT next text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue_id bigint := braid.lane_queue(p_group << 6);
  v_stored   braid.group_books := braid.group_book(p_group, m.fair);
  b          braid.group_books := v_stored;
  f          braid.front := braid.front_of(p_group, NULL, p_most, p_most + 1);
  v_all      boolean := NOT f.more AND f.places <= p_most;
  v_indexed  boolean := false;
  v_sweeping boolean;
  v_running  bytea[];
  v_first    braid.picks;
  v_sure     boolean := false;
  t          record;
BEGIN
  next := 'other';
  IF f.places = 0 THEN
    RETURN;
  END IF;
  IF m.fair AND NOT v_all THEN
    IF b.behind OR braid.first_rank(f) > b.sweep_end THEN
      b := braid.index_keys(b);
      v_indexed := true;
    END IF;
    IF braid.first_rank(f) > b.sweep_end AND b.until_survey = 0 AND b.fair THEN
      b := braid.survey_keys(b);
    END IF;
  END IF;
  v_sweeping := m.fair AND NOT v_all AND braid.first_rank(f) <= b.sweep_end;

  IF v_sweeping AND b.least_ticket < 0 THEN
    t := braid.pick_by_ticket(m, b, f, 0, p_most, braid.running_keys(m, p_leased), p_now);
    b := t.book;
    picks := t.picks;
    next := CASE WHEN t.cut THEN 'stop' WHEN braid.count_of(picks) > 0 THEN 'same' ELSE 'other' END;
  END IF;

  -- There are no turns to keep in a sweep, or among keys that are left with no work.
  IF next = 'other' AND (NOT m.fair OR v_sweeping OR v_all) AND (v_sweeping OR NOT p_again)
     AND m.key_rate_limit IS NULL AND f.bytes <= 16 * 1024 * 1024 THEN
    whole := braid.first_places(f, p_most);
    IF NOT braid.may_exceed(m, p_leased || whole) THEN
      PERFORM braid.write_group_book(b, p_served => true);
      next := CASE WHEN v_all THEN 'other' WHEN v_sweeping THEN 'stop' ELSE 'same' END;
      RETURN;
    END IF;
    whole := NULL;
  END IF;

  IF NOT v_all THEN
    f := braid.front_of(p_group, NULL, 2 * p_most + 100, 2 * p_most + 100);
  END IF;
  v_first := braid.first_open(f, p_most);
  IF next = 'other' THEN
    v_running := braid.running_keys(m, p_leased);
    IF NOT m.fair OR v_sweeping THEN
      t := braid.pick_in_order(m, v_queue_id, f, v_first, p_most, v_running, p_now);
      -- A full key's job at the head must not keep a sweep going.
      v_sure := t.sure AND (v_sweeping AND (t.picks).ranks[1] > b.sweep_end) IS NOT TRUE;
    END IF;
    IF v_sure THEN
      PERFORM braid.spend_key_tokens(m, v_queue_id, (t.picks).keys, p_now);
    ELSE
      t := braid.pick_by_ticket(m, CASE WHEN v_indexed THEN b ELSE braid.index_keys(b) END, f, 1::bigint << 62, p_most, v_running, p_now);
      b := t.book;
      b.until_survey := greatest(b.until_survey - braid.count_of(t.picks), 0);
      next := CASE WHEN t.cut OR b.behind THEN 'stop' ELSE 'other' END;
    END IF;
    picks := t.picks;
  END IF;

  in_lanes := coalesce((SELECT min(rank) FROM unnest(v_first.ranks) rank WHERE rank NOT IN (SELECT unnest(picks.ranks))),
                       v_first.ranks[braid.count_of(v_first)] + 1);
  IF braid.count_of(picks) > 0 OR b IS DISTINCT FROM v_stored THEN
    PERFORM braid.write_group_book(b, braid.count_of(picks) > 0);
  END IF;
END $$;
