-- What the tables themselves rely on.

CREATE OR REPLACE FUNCTION braid.ring_tables() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY['packs', 'reentries', 'arrivals', 'bookmarks', 'ranges', 'receipts', 'outcomes', 'sweeps'];

CREATE OR REPLACE FUNCTION braid.is_name(p_name text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN octet_length(p_name) BETWEEN 1 AND 128 AND p_name !~ E'[\\x01-\\x1f\\x7f-\\x9f]';
