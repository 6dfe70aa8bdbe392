-- What Migrate knows of the schema. It applies this file before the tables too, so nothing
-- here may rely on other code.

-- Every function, view, table and sequence in the schema, which Braid may share with its user.
-- An identity survives a dump, and braid.own_objects() lists those that are Braid's.
-- A definition's revision changes each time it is replaced, even by the same text.
CREATE OR REPLACE FUNCTION braid.schema_objects()
RETURNS TABLE (id oid, kind text, name text, identity text, address text, acl aclitem[], revision tid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT p.oid, 'FUNCTION', p.proname::text,
         format('%s(%s)', p.proname, array_to_string(ARRAY(
           SELECT (SELECT t.typname FROM pg_type t WHERE t.oid = a.type) FROM unnest(p.proargtypes) a(type)), ',')),
         p.oid::regprocedure::text, coalesce(p.proacl, acldefault('f', p.proowner)), p.ctid
  FROM pg_proc p
  WHERE p.pronamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'braid.migrations'::regclass)
  UNION ALL
  SELECT c.oid, CASE c.relkind WHEN 'v' THEN 'VIEW' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, c.relname::text,
         c.relname::text, c.oid::regclass::text, c.relacl,
         (SELECT r.ctid FROM pg_rewrite r WHERE r.ev_class = c.oid AND r.rulename = '_RETURN')
  FROM pg_class c
  WHERE c.relkind IN ('r', 'p', 'v', 'S')
    AND c.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'braid.migrations'::regclass)
$$;

-- Drops functions and views, and the triggers on Braid's tables that call them.
-- Why: CASCADE would take along whatever a user has built on them, so each waits for its dependents to go.
CREATE OR REPLACE FUNCTION braid.drop_code(p_identities text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  v_drops  text[];
  v_left   text[];
  v_drop   text;
  v_reason text;
BEGIN
  WITH objects AS (SELECT * FROM braid.schema_objects())
  SELECT array_agg(d.sql ORDER BY d.id DESC) INTO v_drops FROM (
    SELECT o.id, format('DROP %s %s', o.kind, o.address) AS sql FROM objects o WHERE o.identity = ANY (p_identities)
    UNION ALL
    SELECT t.oid, format('DROP TRIGGER %I ON %s', t.tgname, t.tgrelid::regclass) FROM pg_trigger t
    WHERE t.tgparentid = 0
      AND t.tgfoid IN (SELECT o.id FROM objects o WHERE o.kind = 'FUNCTION' AND o.identity = ANY (p_identities))
      AND t.tgrelid IN (SELECT o.id FROM objects o WHERE o.kind = 'TABLE' AND o.identity = ANY (braid.own_objects()))) d;

  WHILE cardinality(v_drops) > 0 LOOP
    v_left := '{}';
    FOREACH v_drop IN ARRAY v_drops LOOP
      BEGIN
        EXECUTE v_drop;
      EXCEPTION WHEN dependent_objects_still_exist THEN
        IF v_left = '{}' THEN
          GET STACKED DIAGNOSTICS v_reason = PG_EXCEPTION_DETAIL;
        END IF;
        v_left := v_left || v_drop;
      END;
    END LOOP;
    IF v_left = v_drops THEN
      RAISE dependent_objects_still_exist USING MESSAGE = format(
        'this upgrade removes a private name that is in use: %s; drop what uses it, or build that on public names',
        replace(v_reason, E'\n', ', '));
    END IF;
    v_drops := v_left;
  END LOOP;
END $$;
