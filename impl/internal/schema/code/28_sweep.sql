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
