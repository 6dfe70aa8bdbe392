//go:build unix

package pgserver_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/internal/pgserver"
)

func TestCommitsSurviveACrashAndSettingsApply(t *testing.T) {
	server, err := pgserver.Start(t.Context(), pgserver.Settings{"work_mem": "5MB"})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	query(t, server, "CREATE TABLE kept AS SELECT 'yes' AS answer")

	if err := server.Crash(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := server.Restart(t.Context(), pgserver.Settings{"lock_timeout": "7s"}); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(server.LogTail(), "automatic recovery") {
		t.Errorf("the server did not have to recover:\n%s", server.LogTail())
	}
	if got := query(t, server, "SELECT concat_ws(' ', answer, current_setting('work_mem'), current_setting('lock_timeout')) FROM kept"); got != "yes 5MB 7s" {
		t.Errorf("got %q", got)
	}

	err = server.Restart(t.Context(), pgserver.Settings{"no_such_setting": "1"})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("a bad setting gave %v", err)
	}
}

func TestTheDownloadedServerCanHaveASynchronousStandby(t *testing.T) {
	t.Setenv(pgserver.BinVariable, "download")
	primary, err := pgserver.Start(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer primary.Close()
	standby, err := primary.Standby(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer standby.Close()
	if err := primary.Restart(t.Context(), pgserver.Settings{"synchronous_standby_names": "*", "synchronous_commit": "remote_apply"}); err != nil {
		t.Fatal(err)
	}
	query(t, primary, "CREATE TABLE later AS SELECT 'streamed' AS answer")
	if got := query(t, standby, "SELECT answer FROM later"); got != "streamed" {
		t.Errorf("got %q", got)
	}
}

func query(t *testing.T, server *pgserver.Server, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), server.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	rows, _ := conn.Query(t.Context(), sql)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(values, "\n")
}
