package main

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/internal/testdb"
)

func TestMigratePrintsWithNoDatabase(t *testing.T) {
	t.Parallel()
	c := offline(t)
	sql := c.ok("migrate", "--print", "--schema", "My Jobs")
	var printed struct{ SQL string }
	if c.decode(&printed, "migrate", "--print", "--schema", "My Jobs"); printed.SQL != sql {
		t.Error("--json printed other SQL")
	}
	if upgrade := c.ok("migrate", "--print", "--from", "1"); strings.Contains(upgrade, "CREATE TABLE braid.packs") {
		t.Error("the upgrade installs schema 1")
	}
	for args, want := range map[string]string{
		"--from 1":              "needs --print",
		"--print --from 99":     "not 99",
		"--print --from -1":     "not -1",
		"--print --schema pg_x": "schema name",
	} {
		c.run(append([]string{"migrate"}, strings.Fields(args)...)...).expect(t, exitUsage, want)
	}

	c.use(testdb.URL(t))
	conn, err := pgx.Connect(t.Context(), c.url)
	must(t, err)
	defer func() { must(t, conn.Close(t.Context())) }()
	_, err = conn.Exec(t.Context(), sql)
	must(t, err)
	c.ok("enqueue", "--schema", "My Jobs", "q", "k")
}
