package mutants

const progressOfAnyJob = `LATERAL (
	  SELECT e.ended, e.ended = 0 AS kept FROM braid.ended_between(g.slot, g.lane, g.first_seq, g.last_seq) e) p`

// The faults that need leases of several lengths, packs of several jobs, or three widths.
var ofLeasesAndPacks = []Fault{
	{"mark-passes-long-lease", "NoLoss", "tlc-Sweeps.MarkPassesLongLease", []Edit{
		{"sweep", "AND c.last_seq <= v_due.last_seq", "AND c.last_seq <= v_due.last_seq AND c.expires_at <= v_now"},
	}},
	{"sweep-ends-long-lease", "NoEarlyRescue", "tlc-Sweeps.SweepEndsLongLease", []Edit{
		{"sweep", "e.job_id, c.expires_at", "e.job_id, v_now"},
	}},
	{"sweep-undoes-heartbeat", "NoEarlyRescue", "tlc-Sweeps.SweepUndoesHeartbeat", []Edit{
		{"sweep", "ON CONFLICT DO NOTHING", "ON CONFLICT ON CONSTRAINT leases_pkey DO UPDATE SET expires_at = EXCLUDED.expires_at"},
	}},
	{"deadline-dropped", "Drains", "tlc-Sweeps.NoDeadline", []Edit{
		{"extend", "l.claimed_at + coalesce(", "v_now + coalesce("},
	}},
	{"outcomes-left-behind", "OneOutcome", "tlc-Packs.OutcomesLeftBehind", []Edit{
		{"move_packs", "o SET slot = p_to WHERE", "o SET slot = p_to WHERE false AND"},
	}},
	{"last-pack-parked", "NoLoss", "tlc-Packs.LastPackParked", []Edit{
		{"park", "p_last, p_seqs IS NULL)", "p_last + (p_last = braid.lane_end(p_lane, NULL))::integer, p_seqs IS NULL)"},
		{"park", "r.slot FROM braid.ranges_between(p_lane, p_last, p_last) r", "p.slot FROM braid.packs p WHERE p.id = v_packs[1]"},
	}},
	{"pack-ends-with-a-job", "SafePrune", "tlc-Packs.PackEndsWithAJob", []Edit{
		{"seal", progress, progressOfAnyJob},
		{"carry", progress, progressOfAnyJob},
	}},
	{"barrier-of-last-width", "KeyOrder", "tlc-KeyOrder.BarrierOfLastWidth", []Edit{
		{"width_barrier", "least(v_barrier, min(oldest.place_order))", "min(oldest.place_order)"},
	}},
}
