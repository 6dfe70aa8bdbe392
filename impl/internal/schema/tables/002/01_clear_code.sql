-- Removes schema 1's private functions and views. The public ones stay, with their grants and
-- with whatever users have built on them, and get new bodies from code/.
DO $$
DECLARE
  v_views text[] := '{jobs,queue_enqueue_heads,queue_claim_heads,ready_entries,lease_claims,done_entries}';
  v_functions text[] := '{enqueue,was_duplicate,complete_callback,fail_callback,resume_callback,key_hash,shard_for_key,
                          grant_enqueue,grant_callbacks,schema_version}';
  -- The public names, and a table's constraint, hold on to these until code/ has been applied.
  v_needed text[] := '{answer_callback,reduced_hash,grant_functions,is_name}';
  v_sql text;
BEGIN
  FOREACH v_sql IN ARRAY ARRAY(
    SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', o.address,
                  string_agg(format('NULL::%s AS %I', format_type(a.atttypid, a.atttypmod), a.attname), ', ' ORDER BY a.attnum))
    FROM braid.schema_objects() o JOIN pg_attribute a ON a.attrelid = o.id
    WHERE o.kind = 'VIEW' AND o.name = ANY (v_views) GROUP BY o.address)
  LOOP
    EXECUTE v_sql;
  END LOOP;
  PERFORM braid.drop_code(ARRAY(
    SELECT o.identity FROM braid.schema_objects() o
    WHERE o.identity = ANY (braid.own_objects())
      AND CASE o.kind WHEN 'VIEW' THEN o.name <> ALL (v_views) WHEN 'FUNCTION' THEN o.name <> ALL (v_functions || v_needed) END));
END $$;
