//go:build faults

package faults

import (
	"path/filepath"
	"testing"

	"github.com/braid/braid/internal/pgserver"
)

// withFeedback is a standby that tells its primary of its snapshots, as often as it can.
var withFeedback = pgserver.Settings{"hot_standby_feedback": "on", "wal_receiver_status_interval": "1s"}

func (s *site) awaitFeedback() {
	s.awaitTrue("the standby's feedback", "SELECT count(backend_xmin) > 0 FROM pg_stat_replication")
}

// A database is dumped under load in each usual way, and each dump is restored in another cluster.
func TestEachWayOfDumpingAndRestoringIsWhole(t *testing.T) {
	t.Parallel()
	source, target := newSite(t, nil), emptySite(t, nil).server
	standby := source.replica(withFeedback)
	source.awaitFeedback()

	// The servers' account must be able to reach the files.
	folder := filepath.Dir(value[string](source, "SHOW data_directory"))
	file := func(name string) string { return filepath.Join(folder, name+".dump") }
	dump := func(from *site, name string, args ...string) {
		must(t, from.server.Run(t.Context(), "pg_dump", append(args, "--file", file(name), from.adminURL())...))
	}
	taken := map[string]moment{}
	r := newRun(source).start()
	for name, take := range map[string]func(){
		"whole":    func() { dump(source, "whole") },
		"parallel": func() { dump(source, "parallel", "--format=directory", "--jobs=3") },
		"data":     func() { dump(source, "schema", "--schema-only"); dump(source, "data", "--data-only") },
		"standby":  func() { standby.awaitReplay(source); dump(standby, "standby") },
	} {
		r.inject(fault{"dump: " + name, func(r *run) { taken[name] = r.around(take) }})
	}
	r.finish()

	psql := func(args ...string) []string {
		return append([]string{"psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"}, args...)
	}
	for name, way := range map[string]struct {
		dump    string
		restore []string
	}{
		"whole":    {"whole", psql("--file", file("whole"))},
		"parallel": {"parallel", []string{"pg_restore", "--exit-on-error", "--jobs=3", file("parallel")}},
		"apart":    {"data", psql("--file", file("schema"), "--file", file("data"))},
		"apart_as_replica": {"data", psql("--single-transaction", "--file", file("schema"),
			"--command", "SET session_replication_role = replica", "--file", file("data"))},
		"standby": {"standby", psql("--file", file("standby"))},
	} {
		t.Run(name, func(t *testing.T) {
			restored := openSite(t, target, "postgres").sibling(name)
			must(t, target.Run(t.Context(), way.restore[0], append(way.restore[1:], "--dbname", restored.adminURL())...))
			r.continueOn(restored, taken[way.dump])
		})
	}
}
