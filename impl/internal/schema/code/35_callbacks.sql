-- Callbacks. An answer is only recorded; it is applied once its job is waiting. So it does not
-- matter which of the two comes first.

-- Returns the attempt's token, or null if the lease is lost.
-- Actions: FindOpen, Callback.
CREATE OR REPLACE FUNCTION braid.register_callback(p_lane bigint, p_seq bigint, p_receipt bigint, p_token bigint) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_job bigint;
BEGIN
  PERFORM braid.enter_gate();
  SELECT e.job_id INTO v_job
  FROM braid.leased_entries(ARRAY[p_lane], ARRAY[p_seq], ARRAY[p_seq], ARRAY[p_receipt], ARRAY[p_token]) l,
       braid.open_entries(l.lane, l.lane_seq, l.lane_seq) e;
  IF NOT FOUND THEN
    RETURN NULL;
  END IF;
  IF NOT EXISTS (SELECT FROM braid.callbacks c WHERE c.lane = p_lane AND c.lane_seq = p_seq) THEN
    INSERT INTO braid.callbacks (token, job_id, lane, lane_seq) VALUES (gen_random_uuid()::text, v_job, p_lane, p_seq)
    ON CONFLICT DO NOTHING;
  END IF;
  RETURN (SELECT c.token FROM braid.callbacks c WHERE c.lane = p_lane AND c.lane_seq = p_seq);
END $$;

-- Returns false if the token is unknown, void or already answered.
-- Action: Answer.  Runs: in any transaction.
CREATE OR REPLACE FUNCTION braid.answer_callback(p_token text, p_answer text, p_payload text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_fault text := CASE p_answer WHEN 'resume' THEN braid.json_fault('payload', p_payload::json::text) END;
BEGIN
  IF v_fault IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE = v_fault;
  END IF;
  UPDATE braid.callbacks c
  SET answer = p_answer, payload = convert_to(CASE p_answer WHEN 'fail' THEN braid.storable_error(p_payload) ELSE p_payload END, 'UTF8')
  WHERE c.token = p_token AND c.answer IS NULL;
  RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION braid.complete_callback(token text) RETURNS boolean LANGUAGE sql
RETURN braid.answer_callback(token, 'complete', NULL);

CREATE OR REPLACE FUNCTION braid.fail_callback(token text, reason text) RETURNS boolean LANGUAGE sql
RETURN braid.answer_callback(token, 'fail', coalesce(reason, 'the callback failed it'));

CREATE OR REPLACE FUNCTION braid.resume_callback(token text, payload json DEFAULT 'null') RETURNS boolean LANGUAGE sql
RETURN braid.answer_callback(token, 'resume', payload::text);

-- Applies the answers of waiting jobs, whose rows the caller has locked.
-- Action: Apply.
CREATE OR REPLACE FUNCTION braid.apply_answers(p_rows tid[]) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  w         record;
  j         braid.job_record;
  v_ids     bigint[] := '{}';
  v_ended   braid.job_record[] := '{}';
  v_states  text[] := '{}';
  v_resumed braid.job_record[] := '{}';
BEGIN
  FOR w IN
    WITH answered AS (DELETE FROM braid.deferred_jobs d WHERE d.ctid = ANY (p_rows) RETURNING d.*)
    SELECT d.job, c.* FROM answered d, LATERAL (SELECT * FROM braid.callbacks c WHERE c.token = d.callback LIMIT 1) c
    ORDER BY d.id
  LOOP
    j := w.job;
    v_ids := v_ids || j.id;
    PERFORM braid.void_callback(w.token);
    IF w.answer = 'complete' THEN
      j.attempts := j.attempts + 1;
      v_ended := v_ended || j;
      v_states := v_states || 'completed'::text;
    ELSIF w.answer = 'resume' THEN
      j.resumed := w.payload;
      v_resumed := v_resumed || j;
    ELSE
      j := braid.charge_attempt(j, convert_from(w.payload, 'UTF8'), false);
      IF j.attempts < j.max_attempts THEN
        PERFORM braid.defer(j, braid.backoff(j.attempts), NULL);
      ELSE
        v_ended := v_ended || j;
        v_states := v_states || 'dead'::text;
      END IF;
    END IF;
  END LOOP;
  PERFORM braid.end_records(v_ended, v_states, p_aside => true);
  PERFORM braid.reenter(v_resumed, 'width');
  RETURN v_ids;
END $$;

-- Rescues waiting jobs that are out of time, whose rows the caller has locked.
-- Action: RescueCallback.  Deleting the unanswered token is what wins against an answer.
CREATE OR REPLACE FUNCTION braid.expire_waits(p_rows tid[]) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_jobs braid.job_record[];
BEGIN
  WITH voided AS (
    DELETE FROM braid.callbacks c WHERE c.token = ANY (ARRAY(
      SELECT c.token FROM braid.deferred_jobs d,
             LATERAL (SELECT c.token FROM braid.callbacks c WHERE c.token = d.callback AND c.answer IS NULL
                      FOR UPDATE SKIP LOCKED) c
      WHERE d.ctid = ANY (p_rows)))
    RETURNING c.job_id
  ), expired AS (
    DELETE FROM braid.deferred_jobs d WHERE d.id = ANY (ARRAY(SELECT job_id FROM voided)) RETURNING d.*)
  SELECT array_agg(braid.charge_attempt(e.job, 'rescued: its callback never came', false) ORDER BY e.run_at, e.id)
  INTO v_jobs FROM expired e;
  RETURN braid.return_rescued(coalesce(v_jobs, '{}'));
END $$;
