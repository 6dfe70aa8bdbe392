//go:build faults

package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/braid/braid/impl"
)

const openToAll = `SELECT proname FROM pg_proc
	WHERE pronamespace = 'braid'::regnamespace AND prosecdef AND has_function_privilege('public', oid, 'EXECUTE')`

// psql runs a script as the application's role, and stops at its first error.
func (s *site) psql(script []byte) {
	s.t.Helper()
	cmd := s.server.Program(s.t.Context(), "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", s.adminURL())
	cmd.Stdin = bytes.NewReader(append([]byte("SET ROLE "+appRole+";\n"), script...))
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("psql: %v\n%s", err, out)
	}
}

// installSchema1 does what the first release's Migrate did.
func (s *site) installSchema1() {
	script := []byte(`CREATE SCHEMA braid;
		CREATE TABLE braid.migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
		INSERT INTO braid.migrations VALUES (1);`)
	paths, err := filepath.Glob("../impl/internal/schema/v1/*.sql")
	must(s.t, err)
	for _, path := range paths {
		sql, err := os.ReadFile(path)
		must(s.t, err)
		script = append(script, sql...)
	}
	s.psql(script)
}

// wantWorking checks that jobs go round the ring.
func wantWorking(t *testing.T, client *impl.Client) {
	t.Helper()
	enqueue(t, client, "q", 1, 2)
	if got := workOff(t, client, "q"); !slices.Equal(got, []int64{1, 2}) {
		t.Errorf("got jobs %v", got)
	}
	_, err := client.Overview(bounded(t))
	must(t, err)
	must(t, client.SetKeepFinished(bounded(t), 0))
	if churn(t, client, 8) == 0 {
		t.Error("nothing was pruned")
	}
}

func TestAPartialDumpWorksAfterMigrate(t *testing.T) {
	t.Parallel()
	current := newSite(t, nil)
	first := current.sibling("first")
	first.installSchema1()
	for _, source := range []*site{current, first} {
		source.psql([]byte(`SELECT braid.enqueue('used', 'k')`))
		for i, flags := range []string{"--schema-only", "--no-acl", "--schema-only --no-owner --no-acl --no-comments"} {
			t.Log(source.database, flags)
			dump, err := source.server.Program(t.Context(), "pg_dump", append(strings.Fields(flags), source.adminURL())...).Output()
			must(t, err)
			target := source.sibling(fmt.Sprint(source.database, "_", i))
			target.psql(dump)
			if exposed := len(column[string](target, openToAll)) > 0; exposed != strings.Contains(flags, "--no-acl") {
				t.Errorf("before Migrate, functions are open to all: %t", exposed)
			}
			client, _ := target.client()
			if source == current { // jobs need no Migrate
				enqueue(t, client, "early", 1)
				if got := workOff(t, client, "early"); len(got) != 1 {
					t.Errorf("before Migrate, got jobs %v", got)
				}
			}
			must(t, client.Migrate(bounded(t)))
			if names := column[string](target, openToAll); len(names) > 0 {
				t.Errorf("anyone may run %q as their owner", names)
			}
			wantWorking(t, client)
		}
	}
}

func TestPrintedSQLRunsThroughPsql(t *testing.T) {
	t.Parallel()
	empty := emptySite(t, nil)
	first := empty.sibling("first")
	first.installSchema1()
	for from, s := range []*site{empty, first} {
		client, _ := s.client()
		sql, err := client.MigrationSQL(from)
		must(t, err)
		s.psql([]byte(sql))
		wantWorking(t, client)
	}
}
