//go:build faults

package faults

import (
	"bytes"
	"io"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/braid/braid/internal/pgserver"
	"github.com/braid/braid/traces"
)

// A backup is a pg_dump that holds its snapshot and its locks until its output is read.
type backup struct {
	cmd    *exec.Cmd
	output io.Reader
	stderr bytes.Buffer
}

func (s *site) startBackup(args ...string) *backup {
	b := &backup{}
	b.cmd = s.server.Program(s.t.Context(), "pg_dump", append(args, "--format=custom", "--compress=0", s.adminURL())...)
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
	if out, err := restore.CombinedOutput(); err != nil {
		t.Fatalf("pg_restore: %v\n%s", err, out)
	}
	if err := b.cmd.Wait(); err != nil {
		t.Fatalf("pg_dump: %v\n%s", err, &b.stderr)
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
	ringTurn  = "SELECT last_value FROM braid.ring"
)

func TestBackupRunsUnderLoadAndItsRestoreWorks(t *testing.T) {
	t.Parallel()
	r := newRun(newSite(t, nil)).start()
	s := r.site
	var b *backup
	var before, after []jobRecord
	r.inject(fault{"pg_dump held through several rotations", func(r *run) {
		// The backup is to hold ready and running jobs, as well as finished ones.
		for _, p := range r.with(claimer) {
			p.kill()
		}
		await(t, "a backlog", func() bool { return r.history.waiting(claimed) > 200 })
		before = r.history.records()
		b = s.startBackup()
		s.awaitTrue("pg_dump to lock the ring", "SELECT ("+backupLocks+") > 0")
		after = r.history.records()
		for _, p := range r.with(claimer) {
			p.start()
		}
		for range 4 {
			turn := value[int64](s, ringTurn)
			await(t, "a rotation", func() bool {
				if value[int](s, tableWaits) > 0 {
					t.Fatal("SafePrune is violated: a session waits for a table behind the backup")
				}
				return value[int64](s, ringTurn) != turn
			})
			r.awaitProgress("a rotation during the backup")
		}
		if value[int](s, backupLocks) == 0 {
			t.Fatal("pg_dump ended early, so the run did not test it")
		}
	}})
	files := value[string](s, ringFiles)
	restored := b.restoreInto(s.sibling("restored"))
	await(t, "prune to go on after the backup", func() bool { return value[string](s, ringFiles) != files })
	r.finish()

	second := newRun(restored)
	second.inherit(r, before, after)
	second.start().inject(killWorker)
	second.finish()
}

// inherit opens a run on a restored backup with what that backup must hold. A job
// acknowledged before it began, and not yet seen to run once it had its snapshot,
// is certainly there, unfinished. Any other job of the first run may be.
func (r *run) inherit(first *run, before, after []jobRecord) {
	r.history.number(len(first.history.jobs) - 1)
	certain := 0
	for _, op := range first.history.ops {
		if op.Op != traces.Enqueue || op.Result != traces.OK {
			continue
		}
		sure, unsure := op, op
		sure.Jobs, unsure.Jobs, unsure.Result = nil, nil, traces.Unknown
		for _, j := range op.Jobs {
			// Only claimers record a job before they can finish it.
			if op.Queue != worked && op.Queue != workedStrict && j.Job < int64(len(before)) && before[j.Job].acknowledged && !after[j.Job].ran {
				sure.Jobs = append(sure.Jobs, j)
			} else {
				unsure.Jobs = append(unsure.Jobs, j)
			}
		}
		r.history.add(sure)
		r.inherited = append(r.inherited, unsure)
		certain += len(sure.Jobs)
	}
	r.t.Logf("the backup must hold %d unfinished jobs", certain)
}

// pg_dump takes its snapshot before its locks, and TRUNCATE hides rows even from
// an older snapshot. A prune between the two must not take jobs out of the backup.
func TestPruneSparesABackupThatHasNoLocksYet(t *testing.T) {
	t.Parallel()
	s := emptySite(t, nil)
	s.exec("CREATE TABLE locked_first ()")
	s.install()
	client, _ := s.client()
	must(t, client.SetKeepFinished(t.Context(), 0))
	enqueue(t, client, "stays", 1)
	enqueue(t, client, "passes", 2)
	workOff(t, client, "passes")

	blocker := session(t, s.adminURL())
	_, err := blocker.Exec(t.Context(), "BEGIN; LOCK locked_first")
	must(t, err)
	b := s.startBackup()
	s.awaitTrue("pg_dump to wait", "SELECT count(*) > 0 FROM pg_locks WHERE relation = 'locked_first'::regclass AND NOT granted")
	churn(t, client, 8)
	must(t, blocker.Close(t.Context()))

	restored, _ := b.restoreInto(s.sibling("restored")).client()
	if got := workOff(t, restored, "stays"); !slices.Equal(got, []int64{1}) {
		t.Errorf("NoLoss is violated: the backup holds jobs %v, not job 1, which was ready throughout", got)
	}
}

func TestMoveByLogicalReplication(t *testing.T) {
	t.Parallel()
	r := newRun(newSite(t, pgserver.Settings{"wal_level": "logical"})).proxied()
	source := r.site
	target := source.startBackup("--schema-only").restoreInto(emptySite(t, nil))
	subscribe(source, target)

	r.start().inject(killClaimer, fault{"moved by logical replication", func(r *run) {
		files := value[string](source, ringFiles)
		await(t, "a prune to replicate", func() bool { return value[string](source, ringFiles) != files })
		r.hold(time.Second)
		r.cutWhile(func() {
			source.awaitTrue("the sessions to end", "SELECT count(*) = 0 "+appSessions)
			unsubscribe(source, target)
			r.site, r.network.proxy.Upstream = target, target.server.Addr()
		})
	}}, killWorker)
	r.finish()
}
