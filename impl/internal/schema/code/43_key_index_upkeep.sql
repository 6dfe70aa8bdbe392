-- Upkeep of what claims by key leave.

-- A step for a group's index: more of it if claims have left it behind, as they do while every worker is busy;
-- or less, if nothing waits there. Returns whether it took one.
-- Locks: the queue's, tried.
CREATE OR REPLACE FUNCTION braid.tend_index(b braid.group_books) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_group bigint := b.lane_group;
BEGIN
  IF NOT b.behind THEN
    IF NOT EXISTS (SELECT FROM braid.key_tickets t WHERE t.lane_group = v_group)
       AND NOT EXISTS (SELECT FROM braid.key_runs k WHERE k.lane_group = v_group) THEN
      RETURN false;
    ELSIF (braid.front_of(v_group, NULL, 1, 1)).places > 0 THEN
      RETURN false;
    END IF;
  END IF;
  IF NOT pg_try_advisory_xact_lock(braid.queue_lock_key(braid.lane_queue(v_group << 6))) THEN
    RETURN false;
  END IF;

  -- Looked at again under the lock: a claim may have come between.
  b := braid.group_book(v_group, b.fair);
  IF b.behind THEN
    PERFORM braid.current_slot(); -- for its check of the sequences
    PERFORM braid.write_group_book(braid.index_keys(b), p_served => false);
  ELSIF (braid.front_of(v_group, NULL, 1, 1)).places = 0 THEN
    DELETE FROM braid.key_tickets t WHERE t.ctid = ANY (ARRAY(SELECT o.ctid FROM braid.key_tickets o WHERE o.lane_group = v_group LIMIT 5000));
    DELETE FROM braid.key_runs k WHERE k.ctid = ANY (ARRAY(SELECT o.ctid FROM braid.key_runs o WHERE o.lane_group = v_group LIMIT 5000));
  END IF;
  RETURN true;
END $$;

-- Removes a batch of buckets that have long been full, and tends one group's index. Returns whether there may be more.
-- Locks: rows that the holder of a queue's lock may wait for, so the caller waits for no lock after this.
CREATE OR REPLACE FUNCTION braid.tidy_by_key() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_full tid[] := ARRAY(SELECT k.ctid FROM braid.key_buckets k WHERE k.full_at <= (SELECT braid.now()) - interval '1 hour'
                        LIMIT 1000 FOR UPDATE SKIP LOCKED);
  b      braid.group_books;
BEGIN
  DELETE FROM braid.key_buckets k WHERE k.ctid = ANY (v_full);
  LOOP
    SELECT * INTO b FROM braid.group_books o WHERE o.lane_group <= coalesce(b.lane_group - 1, 1::bigint << 62)
    ORDER BY o.lane_group DESC, o.turn DESC LIMIT 1;
    EXIT WHEN NOT FOUND;
    IF braid.tend_index(b) THEN
      RETURN true;
    END IF;
  END LOOP;
  RETURN cardinality(v_full) = 1000;
END $$;
