-- What the tables themselves rely on.

CREATE OR REPLACE FUNCTION braid.ring_tables() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY['packs', 'reentries', 'arrivals', 'bookmarks', 'ranges', 'receipts', 'outcomes', 'sweeps'];

-- In a SQL_ASCII database a pattern sees bytes, and nothing else has checked that they are UTF-8.
CREATE OR REPLACE FUNCTION braid.is_name(p_name text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN octet_length(p_name) BETWEEN 1 AND 128 AND CASE
  WHEN octet_length(chr(160)) > 1 THEN p_name !~ E'[\\x01-\\x1f\\x7f-\\x9f]'
  ELSE p_name ~ (E'^([ -~]|\\xc2[\\xa0-\\xbf]|([\\xc3-\\xdf]|\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|([\\xe1-\\xec\\xee\\xef]'
              || E'|\\xf0[\\x90-\\xbf]|[\\xf1-\\xf3][\\x80-\\xbf]|\\xf4[\\x80-\\x8f])[\\x80-\\xbf])[\\x80-\\xbf])*$')
END;
