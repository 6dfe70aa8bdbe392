//go:build faults

package faults

import (
	"testing"
	"time"

	"github.com/braid/braid/internal/pgserver"
)

func TestMoveByLogicalReplication(t *testing.T) {
	t.Parallel()
	moveByLogicalReplication(t, false)
}

// The publication has publish_via_partition_root, and so leaves out the TRUNCATE of a partition.
func TestMoveByLogicalReplicationViaTheRoot(t *testing.T) {
	t.Parallel()
	moveByLogicalReplication(t, true)
}

func moveByLogicalReplication(t *testing.T, viaRoot bool) {
	r := newRun(newSite(t, pgserver.Settings{"wal_level": "logical"})).proxied()
	source := r.site
	target := source.startBackup("--schema-only").restoreInto(emptySite(t, nil))
	subscribe(source, target, viaRoot)

	r.start().inject(killClaimer, fault{"moved by logical replication", func(r *run) {
		r.awaitPrune()
		r.cutWhile(func() {
			source.awaitTrue("the sessions to end", "SELECT count(*) = 0 "+appSessions)
			unsubscribe(source, target)
			r.site, r.network.proxy.Upstream = target, target.server.Addr()
		})
	}}, killWorker)
	r.finish()
}

// A standby is turned into a subscriber under load, and the clients follow by a URL that names both hosts.
func TestMoveByCreateSubscriber(t *testing.T) {
	t.Parallel()
	r := newRun(newSite(t, quiet))
	source, target := r.site, r.site.replica(nil)
	r.url = source.url(source.server.Addr()+","+target.server.Addr()) + "&target_session_attrs=read-write"
	admit := func(s *site, connections string) {
		s.exec("ALTER ROLE " + appRole + " CONNECTION LIMIT " + connections)
	}

	r.start().inject(fault{"moved by pg_createsubscriber", func(r *run) {
		createSubscriber(source, target)
		admit(target, "0")
		r.awaitProgress("the subscription") // which leaves the target's sequences behind
		r.awaitPrune()
		admit(source, "0")
		source.awaitTrue("the sessions to end", "SELECT count(pg_terminate_backend(pid)) = 0 "+appSessions)
		unsubscribe(source, target)
		admit(target, "-1")
		r.site = target
	}}, killWorker)
	r.finish()
}

// awaitPrune returns some time after the next prune.
func (r *run) awaitPrune() {
	files := value[string](r.site, ringFiles)
	await(r.t, "a prune", func() bool { return value[string](r.site, ringFiles) != files })
	r.hold(time.Second)
}
