-- For a ready job: how near its queue and its key are to their limits, and what a fair queue's index says of its turn.
CREATE OR REPLACE FUNCTION braid.limit_facts(m braid.queue_meta, f braid.lane_jobs, p_now timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_queue_id bigint := braid.queue_id(f.queue);
  v_group    bigint := braid.lane_group(f.lane);
  v_key      bytea := coalesce((f.job).key, '');
  v_facts    jsonb := jsonb_build_object('by_key', braid.goes_by_key(m), 'fair', m.fair, 'max_running', m.max_running);
  v_front    braid.front;
  v_rank     bigint;
BEGIN
  IF braid.limits_running(m) THEN
    SELECT v_facts || jsonb_build_object('running', c.running, 'key_running', cardinality(array_positions(braid.running_keys(m, c.leased), v_key)))
    INTO v_facts FROM braid.count_leases(v_queue_id) c;
  END IF;
  IF v_key <> '' THEN
    SELECT v_facts || jsonb_build_object('max_running_per_key', m.max_running_per_key, 'key_rate_limit', m.key_rate_limit, 'key_tokens', b.tokens)
    INTO v_facts FROM braid.key_bucket(m, v_queue_id, v_key, p_now) b;
  END IF;
  IF m.fair THEN
    v_front := braid.front_of(v_group, NULL, 1, 1);
    v_rank := (SELECT braid.rank_of(r.place_order, f.ordinal) FROM braid.ranges r WHERE r.slot = f.slot AND r.pack = f.pack);
    v_facts := v_facts || jsonb_build_object(
      'other_keys', (SELECT count(*) FROM (SELECT FROM braid.key_tickets t WHERE t.lane_group = v_group AND t.key <> v_key LIMIT 10000) t),
      'ahead_of_key', (SELECT count(*) FROM (SELECT e.rank FROM braid.entries_of_key(v_group, v_key, braid.first_rank(v_front), v_front.cursors) e
                                             LIMIT 10000) e WHERE (e.rank >= v_rank) IS NOT TRUE));
  END IF;
  RETURN jsonb_build_object('limits', v_facts);
END $$;
