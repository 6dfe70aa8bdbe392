//go:build faults

package faults

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"testing"
)

// A backup is a pg_dump that holds its snapshot and its locks until its output is read.
type backup struct {
	cmd    *exec.Cmd
	output io.Reader
	stderr bytes.Buffer
}

func (s *site) startBackup(args ...string) *backup {
	return s.startBackupAs("pg_dump", args...)
}

func (s *site) startBackupAs(application string, args ...string) *backup {
	b := &backup{}
	b.cmd = s.server.Program(s.t.Context(), "pg_dump", append(args, "--format=custom", "--compress=0", s.adminURL())...)
	b.cmd.Env = append(b.cmd.Env, "PGAPPNAME="+application)
	b.cmd.Stderr = &b.stderr
	var err error
	b.output, err = b.cmd.StdoutPipe()
	must(s.t, err)
	must(s.t, b.cmd.Start())
	return b
}

// restoreInto lets the backup finish, and restores it.
func (b *backup) restoreInto(target *site) *site {
	t := target.t
	restore := target.server.Program(t.Context(), "pg_restore", "--exit-on-error", "--dbname", target.adminURL())
	restore.Stdin = b.output
	out, restoreErr := restore.CombinedOutput()
	_, _ = io.Copy(io.Discard, b.output) // or after a failed restore the dump would never end
	if err := errors.Join(b.cmd.Wait(), restoreErr); err != nil {
		t.Fatalf("%v\n%s%s", err, &b.stderr, out)
	}
	return target
}

const (
	backupLocks = `SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE application_name = 'pg_dump' AND relation = 'braid.packs_3'::regclass`
	tableWaits = `SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'relation' AND NOT granted AND usename = '` + appRole + "'"
	// A truncated table gets a new file.
	ringFiles = `SELECT array_agg(pg_relation_filenode(relid) ORDER BY relid)::text FROM pg_partition_tree('braid.packs')`
)

func TestBackupRunsUnderLoadAndItsRestoreWorks(t *testing.T) {
	t.Parallel()
	r := newRun(newSite(t, nil)).start()
	s := r.site
	var b *backup
	var taken moment
	noWaits := func() {
		if value[int](s, tableWaits) > 0 {
			t.Fatal("SafePrune is violated: a session waits for a table behind the backup")
		}
	}
	r.inject(fault{"pg_dump held through a turn of the ring", func(r *run) {
		taken = r.around(func() {
			b = s.startBackup()
			s.awaitTrue("pg_dump to lock the ring", "SELECT ("+backupLocks+") > 0")
		})
		// The ring stops turning once every resting slot is sealed, and prune then tries each at every pass.
		await(t, "prune to want every resting slot", func() bool {
			noWaits()
			return value[int](s, "SELECT count(sealed_packs) FROM braid.slots") == 3
		})
		for range 4 {
			r.awaitProgress("prune's tries during the backup")
			noWaits()
		}
		if value[int](s, backupLocks) == 0 {
			t.Fatal("pg_dump ended early, so the run did not test it")
		}
	}})
	files := value[string](s, ringFiles)
	restored := b.restoreInto(s.sibling("restored"))
	await(t, "prune to go on after the backup", func() bool { return value[string](s, ringFiles) != files })
	r.finish()
	r.continueOn(restored, taken, killWorker)
}
