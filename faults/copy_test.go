//go:build faults

package faults

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/braid/braid/internal/pgserver"
)

// The ways in which a database gets to another cluster. Each copy holds jobs with no place yet.

// quiet keeps autovacuum from taking transaction ids, and lets replication start without a wait.
var quiet = pgserver.Settings{"autovacuum": "off", "wal_level": "logical", "wal_retrieve_retry_interval": "20ms"}

func TestACopyRunsTheJobsThatHadNoPlace(t *testing.T) {
	t.Parallel()
	from, to := emptySite(t, quiet).server, emptySite(t, quiet).server
	for name, way := range map[string]struct {
		copy  func(source, target *site)
		first role // who uses the copy first
		ahead bool // whether its transaction ids are ahead of the source's
	}{
		"restore_behind":       {copy: restore, first: producer},
		"restore_ahead":        {copy: restore, first: claimer, ahead: true},
		"data_only":            {copy: restoreSchemaThenData, first: claimer},
		"replication_producer": {copy: replicate, first: producer},
		"replication_claimer":  {copy: replicate, first: claimer},
	} {
		t.Run(name, func(t *testing.T) {
			source, target := openSite(t, from, "postgres").sibling(name), openSite(t, to, "postgres").sibling(name)
			m := newMove(source)
			m.fill(target)
			if way.ahead {
				target.spendXids(source.nextXid() + xidLead)
			}
			way.copy(source, target)
			m.finish(target, way.first, way.ahead)
		})
	}
}

func restore(source, target *site) { source.startBackup().restoreInto(target) }

// The triggers exist and are on while the rows are loaded.
func restoreSchemaThenData(source, target *site) {
	source.startBackup("--schema-only").restoreInto(target)
	source.startBackup("--data-only").restoreInto(target)
}

func replicate(source, target *site) {
	subscribe(source, source.startBackup("--schema-only").restoreInto(target), false)
	unsubscribe(source, target)
}

func subscribe(source, target *site, viaRoot bool) {
	source.exec(fmt.Sprintf("CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root = %t)", viaRoot))
	target.exec("CREATE SUBSCRIPTION everything CONNECTION '" + source.adminURL() + "' PUBLICATION everything")
	target.awaitTrue("the first copy", "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
}

// unsubscribe lets the target catch up first.
func unsubscribe(source, target *site) {
	source.flushLog()
	source.awaitTrue("the subscriber to catch up", "SELECT coalesce(bool_and(replay_lsn >= $1::text::pg_lsn), false) FROM pg_stat_replication",
		value[string](source, "SELECT pg_current_wal_lsn()::text"))
	target.exec("DROP SUBSCRIPTION everything")
}

// Such a copy's sequences are set, but to what they were before the jobs were replicated.
func TestAStandbyTurnedSubscriberRunsTheJobsThatHadNoPlace(t *testing.T) {
	t.Parallel()
	from := emptySite(t, quiet).server
	for _, first := range []role{producer, claimer} {
		database := string(first)
		t.Run(database, func(t *testing.T) {
			source := openSite(t, from, "postgres").sibling(database)
			m := newMove(source)
			target := source.replica(nil)
			createSubscriber(source, target)
			// A standby's sequences are up to 32 ahead.
			for range 20 {
				m.enqueue(0)
				m.expect(0)
			}
			m.fill(target)
			unsubscribe(source, target)
			if stale := column[string](target, "SELECT sequence FROM braid.sequences_behind() WHERE last_value > 0"); len(stale) < 2 {
				t.Fatalf("only %q are set and stale, so the run did not test that", stale)
			}
			m.finish(target, first, false)
		})
	}
}

func createSubscriber(source, target *site) {
	if source.major() < 17 {
		createSubscriberByHand(source, target)
		return
	}
	t, data := target.t, value[string](target, "SHOW data_directory")
	// The program starts the server itself, without our command line.
	for _, name := range []string{"max_connections", "max_prepared_transactions"} {
		target.reconfigure(name, value[string](target, "SHOW "+name))
	}
	must(t, target.server.Stop(t.Context()))
	cmd := target.server.Program(t.Context(), "pg_createsubscriber", "--pgdata", data, "--publisher-server", source.adminURL(),
		"--database", source.database, "--publication", "everything", "--subscription", "everything")
	admin := target.admin.Config().ConnConfig
	cmd.Env = append(cmd.Env, "PGUSER="+admin.User, "PGPASSWORD="+admin.Password)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("pg_createsubscriber: %v\n%s", err, out)
	}
	must(t, target.server.Restart(t.Context(), nil))
}

// createSubscriberByHand takes the steps of pg_createsubscriber, which came with PostgreSQL 17.
func createSubscriberByHand(source, target *site) {
	t, data := target.t, value[string](target, "SHOW data_directory")
	source.exec("CREATE PUBLICATION everything FOR ALL TABLES")
	// The standby must replay just what the slot leaves out.
	must(t, target.server.Stop(t.Context()))
	start := value[string](source, "SELECT lsn::text FROM pg_create_logical_replication_slot('everything', 'pgoutput')")
	source.flushLog()
	must(t, target.server.Restart(t.Context(), pgserver.Settings{
		"recovery_target_lsn": start, "recovery_target_inclusive": "off", "recovery_target_action": "promote",
	}))
	target.awaitTrue("the promotion", "SELECT NOT pg_is_in_recovery()")
	must(t, target.server.Stop(t.Context()))

	// The control file opens with the system identifier. pg_resetwal mends its checksum.
	path := filepath.Join(data, "global", "pg_control")
	control, err := os.ReadFile(path)
	must(t, err)
	_, _ = rand.Read(control[:8])
	must(t, os.WriteFile(path, control, 0o600))
	must(t, target.server.Run(t.Context(), "pg_resetwal", "--force", data))

	must(t, target.server.Restart(t.Context(), nil))
	target.exec("CREATE SUBSCRIPTION everything CONNECTION '" + source.adminURL() + "' PUBLICATION everything WITH (create_slot = false, copy_data = false)")
}
