-- Removes schema 1's private functions and views. The public ones stay, with their grants and
-- with whatever users have built on them, and get new bodies from code/.
DO $$
DECLARE
  v_schema regnamespace := (SELECT c.relnamespace FROM pg_class c WHERE c.oid = 'braid.lanes'::regclass);
  v_public name[] := '{jobs,queue_enqueue_heads,queue_claim_heads,ready_entries,lease_claims,done_entries}';
  v_sql    text;
BEGIN
  FOREACH v_sql IN ARRAY ARRAY(
    SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', c.oid::regclass,
                  string_agg(format('NULL::%s AS %I', format_type(a.atttypid, a.atttypmod), a.attname), ', ' ORDER BY a.attnum))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = v_schema AND c.relname = ANY (v_public) GROUP BY c.oid
    UNION ALL
    SELECT format('DROP FUNCTION IF EXISTS %s CASCADE', p.oid::regprocedure) FROM pg_proc p
    WHERE p.pronamespace = v_schema AND p.proname <> ALL ('{enqueue,was_duplicate,complete_callback,fail_callback,
      resume_callback,answer_callback,key_hash,reduced_hash,shard_for_key,grant_enqueue,grant_callbacks,grant_functions,
      is_name,schema_version}')
    UNION ALL
    SELECT format('DROP VIEW IF EXISTS %s CASCADE', c.oid::regclass) FROM pg_class c
    WHERE c.relnamespace = v_schema AND c.relkind = 'v' AND c.relname <> ALL (v_public))
  LOOP
    EXECUTE v_sql;
  END LOOP;
END $$;
