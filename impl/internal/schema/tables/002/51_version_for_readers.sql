-- schema_version no longer runs as the owner, and a role that only reads needs it.
-- It is opened to all only where the other plain functions are.
DO $$
BEGIN
  IF has_function_privilege('public', 'braid.key_hash(bytea)', 'EXECUTE') THEN
    GRANT EXECUTE ON FUNCTION braid.schema_version() TO PUBLIC;
  END IF;
END $$;
