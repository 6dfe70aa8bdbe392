-- Only these functions run with the owner's rights, and nobody may call them until granted.
-- The rest can do nothing that their caller could not.

CREATE OR REPLACE FUNCTION braid.schema_version() RETURNS integer
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT max(version) FROM braid.migrations);

CREATE OR REPLACE FUNCTION braid.grant_functions(p_role text, p_names name[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_schema   regnamespace := (SELECT c.relnamespace FROM pg_class c WHERE c.oid = 'braid.lanes'::regclass);
  v_function regprocedure;
BEGIN
  EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', v_schema, p_role);
  FOR v_function IN SELECT p.oid FROM pg_proc p WHERE p.pronamespace = v_schema AND p.proname = ANY (p_names || 'schema_version'::name) LOOP
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', v_function, p_role);
  END LOOP;
END $$;

-- Lets a role enqueue, from SQL and from Go, and nothing else.
CREATE OR REPLACE FUNCTION braid.grant_enqueue(role_name text) RETURNS void LANGUAGE sql
RETURN braid.grant_functions(role_name, '{enqueue,enqueue_job,enqueue_packs}');

-- Lets a role answer the callbacks whose tokens it knows, and nothing else.
CREATE OR REPLACE FUNCTION braid.grant_callbacks(role_name text) RETURNS void LANGUAGE sql
RETURN braid.grant_functions(role_name, '{answer_callback}');

DO $$
DECLARE
  v_function regprocedure;
BEGIN
  FOR v_function IN
    SELECT p.oid FROM pg_proc p JOIN pg_class c ON c.relnamespace = p.pronamespace
    WHERE c.oid = 'braid.lanes'::regclass AND p.prosecdef
  LOOP
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', v_function);
  END LOOP;
END $$;
