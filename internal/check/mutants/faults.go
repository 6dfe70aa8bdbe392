package mutants

// All lists the planted faults.
var All = []Fault{
	{"lane-lock-dropped", "LaneFIFO", "tlc-SegmentedStorage.NoLaneLock", []Edit{
		{"lock_lanes", "IN ARRAY p_lanes LOOP", "IN ARRAY p_lanes LOOP CONTINUE;"},
	}},
	{"lock-released-early", "LaneFIFO", "tlc-SegmentedStorage.NoLaneLock", []Edit{
		{"lock_lanes", "IN ARRAY p_lanes LOOP", "IN ARRAY p_lanes LOOP CONTINUE;"},
		{"place", "bigint := nextval(v_sequence);", "bigint := length(pg_advisory_lock(braid.lane_lock_key(p.lane))::text) + nextval(v_sequence);"},
		{"place", "p.is_unique)", "pg_advisory_unlock(braid.lane_lock_key(p.lane)) AND p.is_unique)"},
	}},
	{"lanes-locked-unsorted", "NoDeadlock", "tlc-LockOrder.LanesUnsorted", []Edit{
		{"lock_lanes", "IF cardinality(p_lanes) > 1 THEN", "IF false THEN"},
		{"publish_at_commit", "string_to_array(substr(current_setting(braid.pending_lanes_setting()), 2), ',')::bigint[]", "ARRAY[NEW.lane]"},
	}},
	{"cursor-read-before-lock", "OneOutcome", "", []Edit{
		{"claim", "SELECT h.lane FROM braid.lane_heads h WHERE h.lane BETWEEN",
			"SELECT h.lane + 0 * length(set_config('fault.at_' || h.lane, h.claimed_seq::text, true)) FROM braid.lane_heads h WHERE h.lane BETWEEN"},
		{"claim_run", "v_run := braid.next_run(p_lane, v_cursor, p_want + p_ahead,",
			`v_cursor := coalesce(nullif(current_setting('fault.at_' || p_lane, true), '')::bigint, v_cursor);
			 PERFORM set_config('fault.at_' || p_lane, '', true);
			 v_run := braid.next_run(p_lane, v_cursor, p_want + p_ahead,`},
	}},
	{"cursor-stuck-at-gap", "NoLoss", "tlc-SegmentedStorage.CursorStuckAtGap", []Edit{
		{"next_run", "IF r.slot <> slot THEN", "EXIT WHEN r.first_seq > coalesce(last_seq, p_cursor) + 1; IF r.slot <> slot THEN"},
	}},
	{"cursor-one-too-far", "NoLoss", "tlc-SegmentedStorage.CursorTooFar", []Edit{
		{"claim_run", "braid.next_run(p_lane, v_cursor, p_want + p_ahead,", "braid.next_run(p_lane, v_cursor + least(v_cursor, 1), p_want + p_ahead,"},
	}},
	{"claim-current-width", "Drains", "tlc-ShardedPrune.ClaimWithinWidth", []Edit{
		{"claim", "WHERE h.lane BETWEEN v_queue_id", "WHERE braid.lane_shard(h.lane) < coalesce(v_meta.enqueue_shards, 1) AND h.lane BETWEEN v_queue_id"},
	}},
	{"aging-dropped", "NoStarvation", "tlc-LaneChoice.NoAging", []Edit{
		{"claim", "date_part('epoch', v_now - h.published_at) /", "0 /"},
	}},
	{"lowest-shard-first", "NoStarvation", "tlc-ShardedPrune.LowestShardFirst", []Edit{
		{"claim", "h.published_at, braid.lane_priority(h.lane),", "braid.lane_priority(h.lane),"},
	}},
	{"barrier-dropped", "KeyOrder", "tlc-KeyOrder.NoBarrier", []Edit{
		{"next_run", "IF r.stamp > v_barrier THEN", "IF false THEN"},
	}},
	{"barrier-without-gcd", "KeyOrder", "tlc-KeyOrder.BarrierWithoutGcd", []Edit{
		{"width_barrier", "% gcd(p_width, v_other), v_other - 1, gcd(p_width, v_other))", "% least(p_width, v_other), v_other - 1, least(p_width, v_other))"},
	}},
	{"barrier-without-stamps", "Drains", "tlc-KeyOrder.BarrierWithoutStamps", []Edit{
		{"next_run", "IF r.stamp > v_barrier THEN", "IF v_barrier IS NOT NULL THEN"},
	}},
	{"stamps-in-lane-order", "KeyOrder", "tlc-KeyOrder.StampsInLaneOrder", []Edit{
		{"place", "nextval('braid.stamps')", "(pg_current_xact_id()::text::bigint << 9) + (p.lane & 511)"},
	}},
	{"prune-without-shard", "SafePrune", "tlc-ShardedPrune.MatchWithoutShard", []Edit{
		{"prune_check", "FROM braid.ranges g, braid.ended_between(g.slot, g.lane, g.first_seq, g.last_seq) e",
			`FROM braid.ranges g, LATERAL (
			   SELECT count(DISTINCT o.lane_seq) AS ended, max(o.ended_at) AS last_ended_at FROM braid.outcomes o
			   WHERE o.slot = g.slot AND o.lane >> 6 = g.lane >> 6 AND o.lane_seq BETWEEN g.first_seq AND g.last_seq) e`},
	}},
	{"prune-without-recheck", "SafePrune", "tlc-SegmentedStorage.NoSecondCheck", []Edit{
		{"prune", "IF braid.slot_census(p_slot)::text <> p_census THEN", "IF false THEN"},
	}},
	{"prune-forgets-next-seq", "SafePrune", "", []Edit{
		{"prune", "published_floor = greatest(", "published_floor = least("},
	}},
	{"receipt-not-carried", "SafePrune", "tlc-SegmentedStorage.ReceiptNotCarried", []Edit{
		{"carry", "WHERE c.first_seq <= r.last_seq;", "WHERE false;"},
	}},
	{"sweep-dropped", "NoLoss", "tlc-SegmentedStorage.NoSweep", []Edit{
		{"sweep", "AND c.token IS NOT NULL", "AND false"},
	}},
	{"rescue-wrong-shard", "LaneFIFO", "tlc-ShardedPrune.RescueToWrongShard", []Edit{
		{"return_rescued", "'shard')", "'width')"},
	}},
	{"complete-without-fence", "OneOutcome", "tlc-SegmentedStorage.NoFence", []Edit{
		{"complete", "ON CONFLICT DO NOTHING RETURNING", "ON CONFLICT ON CONSTRAINT outcomes_pkey DO UPDATE SET outcome = 'completed' RETURNING"},
	}},
	{"complete-without-receipt", "OneOutcome", "tlc-SegmentedStorage.FenceWithoutReceipt", []Edit{
		{"complete", "IF v_written < p_count THEN", "IF false THEN"},
	}},
	{"complete-tx-without-fence", "OneOutcome", "", []Edit{
		{"complete_tx", "'completed', c.slot);", "'completed', c.slot) ON CONFLICT DO NOTHING;"},
	}},
	{"complete-tx-after-prune", "OneOutcome", "", []Edit{
		{"complete_tx", "RAISE SQLSTATE 'BR001' USING MESSAGE = 'the lease is lost';", "RETURN;"},
	}},
	{"complete-tx-decides-from-absence", "OneOutcome", "tlc-CompleteTx.DecidesFromAbsence", []Edit{
		{"complete_tx", "IN ('repeatable read', 'serializable')", "IN ('')"},
	}},
	{"admin-without-shard", "NoLoss", "tlc-ShardedPrune.LookupWithoutShard", []Edit{
		{"withdraw", "SELECT f.lane, f.lane_seq, braid.now()", "SELECT c.lane, f.lane_seq, braid.now()"},
		{"withdraw", "WHERE c.lane = f.lane AND", "WHERE c.lane >> 6 = f.lane >> 6 AND"},
	}},
	{"move-keeps-shard", "KeyOrder", "tlc-KeyOrder.MoveKeepsShard", []Edit{
		{"deliver", "'width')", "'shard')"},
	}},
	{"key-released-on-retry", "StrictKeys", "tlc-StrictKeys.ReleaseOnRetry", []Edit{
		{"fail", "v_won[e.run] := true;", "v_won[e.run] := true; IF v_outcome = 'retried' THEN PERFORM braid.release_jobs(ARRAY[j]); END IF;"},
	}},
	{"key-released-on-rescue", "StrictKeys", "", []Edit{
		{"return_rescued", "PERFORM braid.reenter(", "PERFORM braid.release_jobs(p_jobs); PERFORM braid.reenter("},
	}},
	{"complete-tx-keeps-key", "StrictKeys", "tlc-StrictKeys.CompleteTxKeepsKey", []Edit{
		{"complete_tx", "IF p_held_key IS NOT NULL THEN", "IF false THEN"},
	}},
	{"line-released-backwards", "KeyOrder", "tlc-StrictKeys.ReleaseNewestFirst", []Edit{
		{"release_keys", "ORDER BY f.stamp LIMIT 1", "ORDER BY f.stamp DESC LIMIT 1"},
	}},
	{"release-lane-waits", "KeyOrder", "", []Edit{
		{"claim", "ORDER BY h.lane <> v_queue_id,", "ORDER BY h.lane = v_queue_id,"},
	}},
	{"half-a-line", "KeyOrder", "strict-toggled-with-half-a-line", []Edit{
		{"dissolve_lines", "PERFORM braid.gather_lines(p_queue_id);", ""},
	}},
	{"parked-pack-loses-jobs", "NoLoss", "strict-line-of-whole-packs", []Edit{
		{"park", "* 100, p.size,", "* 100, least(p.size, 2),"},
	}},
	{"parked-pack-split-backwards", "KeyOrder", "strict-line-of-whole-packs", []Edit{
		{"split_blocked", "j.stamp,", "2 * (w.b).stamp - (w.b).size + 1 - j.stamp,"},
	}},
	{"snooze-uses-attempt", "Conformance", "", []Edit{
		{"fail", "IF v_outcome IN ('retried', 'dead') THEN", "IF v_outcome IN ('retried', 'dead', 'snoozed') THEN"},
	}},
	{"fingerprint-never-spent", "Conformance", "", []Edit{
		{"take_fingerprint", "OR EXISTS (", "OR false AND EXISTS ("},
	}},
	{"callback-answered-twice", "OneOutcome", "", []Edit{
		{"answer_callback", " AND c.answer IS NULL", ""},
	}},
	{"callback-never-times-out", "NoLoss", "tlc-Callbacks.NoTimeout", []Edit{
		{"expire_waits", "AND c.answer IS NULL", "AND false"},
	}},
	{"pause-ignored", "Conformance", "", []Edit{
		{"claim", "IF v_meta.paused THEN", "IF false THEN"},
	}},
}
