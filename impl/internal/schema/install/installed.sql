{{/* 0 for no schema, 1 for schema 1, and 2 for any later one, which can be asked. It reads only the catalog. */ -}}
SELECT pg_catalog.count(DISTINCT p.proname) FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) p.pronamespace
    WHERE n.nspname OPERATOR(pg_catalog.=) (pg_catalog.parse_ident('braid.migrations'))[1]
      AND p.proname OPERATOR(pg_catalog.=) ANY ('{grant_enqueue,oldest_client}')
{{- /**/ -}}
