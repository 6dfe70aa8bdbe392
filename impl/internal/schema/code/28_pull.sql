-- Ends the picked entries from rank p_from on, and puts their jobs in the queue's pull lane, for this transaction to claim.
-- Returns the new packs, each with the time when its first job had become ready. A pack is of one shard, so the jobs go by shard,
-- unless a change of width has left a key on two.
-- Action: Pull.  Locks: the caller holds the queue's, exclusively, which orders that lane's writers.
-- Why:    it copies from pack to pack. Going through job_record, as reenter does, costs several times as much.
CREATE OR REPLACE FUNCTION braid.pull(p_queue text, p braid.picks, p_from bigint, p_now timestamptz) RETURNS braid.stretch[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_lane     bigint := braid.pull_lane(braid.queue_id(p_queue));
  v_end      bigint := braid.lane_end(v_lane, p_queue);
  v_slot     smallint := braid.current_slot();
  v_packs    bigint[];
  v_ready_at timestamptz[];
  v_pulled   braid.stretch[];
BEGIN
  WITH pulled AS MATERIALIZED (
    SELECT s.rank, s.lane, s.slot, s.first_seq + i AS lane_seq, s.published_at, (s.k).priority, (s.k).shard, braid.packed_id(s.k, i) AS id,
           braid.packed_item((s.k).args, (s.k).arg_ends, i) AS args, coalesce(braid.packed_item((s.k).keys, (s.k).key_ends, i), '') AS key,
           coalesce((s.k).key_hashes[i + 1], 0) AS key_hash, s.enqueued || braid.packed_options(s.k, i) AS options
    FROM (SELECT r.lane, r.slot, r.first_seq, r.published_at, k.*, unnest(e.ranks) AS rank
          FROM (SELECT e.pack, array_agg(e.rank) AS ranks FROM (SELECT unnest(p.ranks) AS rank, unnest(p.packs) AS pack) e
                WHERE e.rank >= p_from GROUP BY e.pack) e,
               LATERAL (SELECT * FROM braid.ranges r WHERE r.pack = e.pack LIMIT 1) r,
               LATERAL (SELECT k, jsonb_build_object('enqueued_at', k.enqueued_at) AS enqueued FROM braid.packs k
                        WHERE k.slot = r.slot AND k.id = e.pack OFFSET 0) k) s,
         LATERAL (SELECT braid.rank_ordinal(s.rank) AS i) ordinal
  ), ended AS (
    INSERT INTO braid.outcomes (lane, lane_seq, ended_at, outcome, slot) SELECT e.lane, e.lane_seq, p_now, 'moved', e.slot FROM pulled e
  ), weighed AS (
    -- As in reenter, a job weighs at least a hundredth of a pack.
    SELECT e.*, row_number() OVER taken AS n, ((e.priority, e.shard) <> (lag(e.priority) OVER taken, lag(e.shard) OVER taken)) IS TRUE AS starts,
           greatest(length(e.args) + length(e.key) + pg_column_size(e.options) + 24, 65) AS weight
    FROM pulled e
    WINDOW taken AS (ORDER BY CASE WHEN NOT EXISTS (SELECT FROM pulled o WHERE o.key <> '' GROUP BY o.key HAVING min(o.lane) <> max(o.lane))
                                   THEN e.lane END, e.rank)
  ), cut AS (
    SELECT e.*, count(*) FILTER (WHERE e.starts OR e.weight > 1500) OVER taken + (sum(e.weight) OVER taken - e.weight) / 6500 AS page
    FROM weighed e WINDOW taken AS (ORDER BY e.n ROWS UNBOUNDED PRECEDING)
  ), packed AS MATERIALIZED (
    SELECT e.page, min(e.priority) AS priority, min(e.shard) AS shard, (array_agg(e.published_at))[1] AS ready_at, array_agg(e.id) AS ids,
           jsonb_agg(e.options) AS options, string_agg(e.args, '') AS args, array_agg(e.arg_end::integer) AS arg_ends,
           string_agg(e.key, '') AS keys, array_agg(e.key_end::integer) AS key_ends, array_agg(e.key_hash) AS key_hashes
    FROM (SELECT e.*, sum(length(e.args)) OVER pack AS arg_end, sum(length(e.key)) OVER pack AS key_end
          FROM cut e WINDOW pack AS (PARTITION BY e.page ORDER BY e.n ROWS UNBOUNDED PRECEDING) ORDER BY e.page, e.n) e
    GROUP BY e.page ORDER BY e.page
  ), written AS MATERIALIZED (
    SELECT k.ids, k.ready_at, braid.write_pack(
      p_slot => v_slot, p_id => nextval('braid.pack_ids'), p_lane => v_lane, p_queue => p_queue, p_priority => k.priority, p_shard => k.shard,
      p_width => NULL, p_options => k.options, p_args => k.args, p_arg_ends => k.arg_ends, p_keys => k.keys, p_key_ends => k.key_ends,
      p_key_hashes => k.key_hashes, p_job_ids => k.ids) AS pack
    FROM packed k
  ), found_by_id AS (
    INSERT INTO braid.reentries (job_id, pack, slot) SELECT unnest(w.ids), w.pack, v_slot FROM written w)
  SELECT array_agg(w.pack), array_agg(w.ready_at) INTO v_packs, v_ready_at FROM written w;

  WITH placed AS (
    INSERT INTO braid.ranges AS r (lane, first_seq, last_seq, pack, place_order, published_at, bytes, slot, width, has_unique)
    SELECT v_lane, s.last_seq - s.size + 1, s.last_seq, s.pack, nextval('braid.stamps'), s.ready_at, s.bytes, v_slot, NULL, s.has_unique
    FROM (SELECT s.*, w.ready_at, v_end + sum(s.size) OVER (ORDER BY w.n) AS last_seq
          FROM unnest(v_packs, v_ready_at) WITH ORDINALITY w(pack, ready_at, n),
               LATERAL (SELECT * FROM braid.pack_shapes s WHERE s.slot = v_slot AND s.pack = w.pack OFFSET 0) s) s
    RETURNING ROW(r.lane, r.slot, r.pack, r.place_order, r.first_seq, r.first_seq, r.last_seq, r.published_at, r.has_unique)::braid.stretch AS s)
  SELECT array_agg(n.s) INTO v_pulled FROM placed n;
  RETURN v_pulled;
END $$;
