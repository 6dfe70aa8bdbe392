      -- Takes every lock before changing anything. A try ends before a producer that waits behind it would
      -- look for a deadlock, and the next begins only when those who were in the way have finished.
      DECLARE
        c_longest_try constant interval := least('500 ms', current_setting('deadlock_timeout')::interval / 2);
        c_give_up     constant timestamptz := clock_timestamp() + interval '{{.Patience.Seconds}} seconds';
        -- The library gives up often, to log, and says here whom it was waiting for.
        v_awaited text[] := string_to_array(nullif(current_setting('braid_migrate.awaited', true), ''), ' ');
        v_relations oid[] := ARRAY(SELECT o.id FROM braid.schema_objects() o
                                   WHERE o.kind <> 'FUNCTION' AND o.identity = ANY (braid.own_objects()));
        v_until   timestamptz;
        v_lock    text;
        v_who     text;
      BEGIN
        IF v_version = 1 AND v_awaited IS NULL THEN
          -- Any transaction that is open may not have seen the door yet.
          v_awaited := ARRAY(SELECT l.virtualtransaction FROM pg_locks l JOIN pg_stat_activity a USING (pid)
                             WHERE l.locktype = 'virtualxid' AND a.datname = current_database() AND a.usesysid IS NOT NULL);
        END IF;
        LOOP
          PERFORM pg_stat_clear_snapshot();
          WITH locks AS (SELECT * FROM pg_locks)
          SELECT array_agg(DISTINCT l.virtualtransaction),
                 string_agg(DISTINCT coalesce('process ' || l.pid || coalesce(' (' || nullif(concat_ws(', ',
                   a.usename, nullif(a.application_name, ''), a.state), '') || ')', ''), 'a prepared transaction'), ', ')
          INTO v_awaited, v_who
          FROM locks l LEFT JOIN pg_stat_activity a USING (pid)
          WHERE l.virtualtransaction = ANY (v_awaited) AND l.virtualtransaction NOT IN (
            SELECT m.virtualtransaction FROM locks m WHERE m.locktype = 'advisory' AND m.classid = hashtext('braid migrate')::oid);

          IF v_awaited IS NULL THEN
            BEGIN
              v_until := clock_timestamp() + c_longest_try;
              -- In the order that empties the schema soonest: schema 1's door, the maintenance lock and the gate,
              -- which workers take first, and queue_meta, which producers do. Each lock has two numbers: schema 1's, and today's.
              FOREACH v_lock IN ARRAY ARRAY['LOCK TABLE braid.migrations',
                                            'SELECT pg_advisory_xact_lock(braid.lock_space(), n) FROM unnest(ARRAY[1, 1651663201]) n',
                                            'SELECT pg_advisory_xact_lock(braid.lock_space(), n) FROM unnest(ARRAY[2, 1651663202]) n',
                                            'LOCK TABLE braid.queue_meta']
                || ARRAY(SELECT 'LOCK TABLE ' || c.oid::regclass FROM pg_class c
                         WHERE c.oid = ANY (v_relations) AND c.relkind <> 'S' ORDER BY c.relkind = 'v' DESC, c.oid)
              LOOP
                PERFORM set_config('lock_timeout', greatest(extract(epoch FROM v_until - clock_timestamp()) * 1000, 1)::integer::text, true);
                EXECUTE v_lock;
              END LOOP;
              EXIT;
            EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
              v_awaited := ARRAY(
                SELECT l.virtualtransaction FROM pg_locks l
                WHERE l.database = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database())
                  AND (l.relation = ANY (v_relations) OR (l.locktype = 'advisory' AND l.classid = braid.lock_space()::oid)));
            END;
            PERFORM pg_sleep_for(c_longest_try); -- lets those who waited catch up
          END IF;
          IF clock_timestamp() > c_give_up AND (v_who IS NOT NULL OR clock_timestamp() > c_give_up + 4 * c_longest_try) THEN
            RAISE lock_not_available USING
              MESSAGE = 'the upgrade is waiting for ' || coalesce(v_who, 'a pause between the transactions that use the schema'),
              DETAIL = coalesce(array_to_string(v_awaited, ' '), '');
          END IF;
          PERFORM pg_sleep(0.02);
        END LOOP;
        PERFORM set_config('lock_timeout', '50ms', true); -- for sequences, which cannot be locked ahead
      END;
