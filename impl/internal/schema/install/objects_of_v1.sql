-- Schema 1 kept no list of its objects. Later ones write this function themselves.
CREATE FUNCTION braid.own_objects() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN regexp_split_to_array(btrim('
  done_entries jobs lane_cursors lane_ends lane_heads lane_jobs lane_names lease_claims live_workers packed_jobs queue_claim_heads
  queue_enqueue_heads ready_entries sequence_marks side_jobs slot_sizes blocked_jobs callbacks deferred_jobs dlq_entries
  fingerprints finished_jobs key_holders key_releases lanes leases migrations outcomes outcomes_0 outcomes_1 outcomes_2 outcomes_3
  packs packs_0 packs_1 packs_2 packs_3 periodic_ticks publications publications_0 publications_1 publications_2 publications_3
  queue_meta ranges ranges_0 ranges_1 ranges_2 ranges_3 rate_buckets receipts receipts_0 receipts_1 receipts_2 receipts_3 settings
  spent_fingerprints sweeps sweeps_0 sweeps_1 sweeps_2 sweeps_3 workers pack_ids ring stamps wake_all admit(int8,int8,int8,bool)
  announce_worker(text,_text,_text,_text) answer_callback(text,text,text) any_rotor() apply_answers(_tid) apply_releases()
  audit_holders(_int8,_bytea) audit_jobs(_int8) audit_lane(int8) audit_lanes(int8) audit_sample() backoff(int4) begin_step()
  blocked_in(blocked_jobs) bury(_job_record) cancel(int8) carry(int4,_int8) channel() charge_attempt(job_record,text,bool)
  check_pack(packs,bool) check_strict_priority(text,bool,bool,int4) claim(text,int4,interval,text,int8) claim_again(int8)
  claim_lock_key(int8) claim_run(int8,int4,int4,int4,bool,interval,text,int8) close_gate(int4)
  complete(_int8,_int8,_int8,_int8,_int8,int4,bool) complete_callback(text) complete_tx(int4,int8,int8,int8,int8,int8,bytea,bool)
  count_blocked(int8,int8,int8) count_jobs(text) count_running(int8,int4,int4) create_lane(int8,text) create_sequence(text)
  current_slot() defer(job_record,interval,text) deferred_after(text,text,int8,int4) deliver(_job_record,_timestamptz,text)
  describe_queue(text,int4) describe_queues(text,int4) describe_schema() discard(_int8) dissolve_lines(int8)
  divert(packs,timestamptz,bytea,interval) due_steps() ended_between(int2,int8,int8,int8)
  enqueue(text,text,json,bytea,int4,timestamptz,int4,interval,jsonb,bytea,bool,interval)
  enqueue(text,text,json,text,int4,timestamptz,int4,interval,jsonb,bytea,bool,interval)
  enqueue_job(text,text,bytea,bytea,int4,int4,int4,int4,interval,jsonb,timestamptz,interval,bytea,text,interval)
  enqueue_packs(json,bytea,json,bool) enter_gate() entries(int8,int8,int8) entries_to_park(int8,int8,int8,bool)
  epoch_us(timestamptz) evacuate(int4,_int8) expire_waits(_tid) extend(_int8,_int8,_int8,_int8,_int8)
  fail(_int8,_int8,_int8,_int8,_text,_int8,_text) fail_callback(text,text) find_job(int8) find_side_job(int8)
  finish_aside(job_record,text) gather_lines(int8) give_way_to_backup() grant_callbacks(text) grant_enqueue(text)
  grant_functions(text,_name) has_one_key(packs) holder_rows(int8,_bytea) is_busy(_text) is_name(text) job_info(lane_jobs)
  json_depth(text) json_fault(text,text) keep_finished_us() key_hash(bytea) key_text(bytea) lane_id(text,int4,int4)
  lane_lock_key(int8) lane_priority(int8) lane_queue(int8) lane_sequence(int8) lane_shard(int8) lanes_from(text,int8)
  lanes_in_slot(int4) last_tick(text) leased_entries(_int8,_int8,_int8,_int8,_int8)
  list_jobs(bool,text,text,text,bytea,int8,bytea,int8,int4) lock_holders() lock_lanes(_int8) lock_maintenance() lock_queue(int8)
  lock_space() lock_wait_sequence(int8) metadata_fault(jsonb) move(int8,text) move_batch(text,text,bool) nanoseconds(interval)
  neglected_jobs() new_pack(int2,text,text,int4,int4,int4,int4,interval,jsonb,text,bytea,_int4,bytea,_int4,_int4)
  next_run(int8,int8,int4,int4) now() open_entries(int8,int8,int8) packed_item(bytea,_int4,int4) park(int8,int8,int8,_int8)
  pending_lanes_setting() pinned_slots() place(publications,timestamptz) place_facts(lane_jobs) promote(_tid)
  prune(int4,text,_int8) prune_check(int4) publication_of(packs) publish(_publications) publish_at_commit() publish_later(int8)
  queue_after(text) queue_id(text) queue_lanes(text) queue_lock_key(int8) queue_publication() queue_settings(text)
  ranges_between(int8,int8,int8) rate_tokens(queue_meta,timestamptz) receipt_of(int8,int8) redrive(_int8) reduced_hash(bytea)
  reenter(_job_record,text) register_callback(int8,int8,int8,int8) release_jobs(_job_record) release_keys(int8,_bytea,_int8)
  repair_sequences() rescue(_tid) resume_callback(text,json) retire_worker(text) retry(int8) return_rescued(_job_record)
  ring_tables() rotate() rotation_mark(int4) run_due(text,int4,int4) sample_keys(text,int4,int4,int4)
  scan_ring(text,text,text,bytea,bookmark,int4) scan_side(text,text,text,bytea,bookmark,int4) schema_version() sequences_behind()
  set_keep_finished(int8) set_queue(text,int4,bool,bool,bool,float8,int4,int8,int8) settings_changed() shard_for_key(bytea,int4)
  side_window(text,text,bytea,bookmark,int4) slot_census(int4) spend_fingerprints(_job_record) split_blocked(_int8)
  start_unique(int8,int8,int8) starved_lanes(text) step_over_ended(int8) sweep() take_dead(_int8)
  take_fingerprint(bytea,int8,interval) take_tick(text,timestamptz) take_wake_token(regclass,int8,int4) tidy() unblock(_int8)
  unpack(packs,int4) unpack_blocked(blocked_jobs,int4) void_callback(text) void_callbacks(_int8,_int8,_int8) wake(text,int8)
  was_duplicate() why(int8) width_barrier(int8,int2) withdraw(int8,_text,outcome) withdraw_oldest(int8,int8)', E' \n'), E'\\s+');
