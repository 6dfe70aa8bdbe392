package compat_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/testdb"
)

func TestUpgradeFromTheLastReleaseUnderLoad(t *testing.T) {
	t.Parallel()
	pool := testdb.Pool(t)
	old := program{t, buildIn(t, releasedSource(t), "./cmd/braid"), pool}
	old.ok("migrate")
	execute(t, pool, `UPDATE braid.settings SET keep_finished = '0'`) // so that the old worker prunes
	old.ok("shards", "backlog", "4")
	old.ok("shards", "sql", "4")
	old.ok("queue", "set", "strict", "--strict")
	const stored = 1000
	var lines bytes.Buffer
	for n := range stored {
		fmt.Fprintln(&lines, payload(fmt.Sprint("key-", n%10), n/10))
	}
	file := filepath.Join(t.TempDir(), "jobs.jsonl")
	must(0, os.WriteFile(file, lines.Bytes(), 0o644))(t)
	for _, queue := range []string{"backlog", "strict"} {
		old.ok("enqueue", queue, "k", "--file", file, "--key-field", "key")
	}

	worker := old.start("work", "live", "--concurrency", "4", "--lease", "2s", "--", "cat")
	waiting, live := produce(t, pool, "sql"), produce(t, pool, "live")
	await(t, "the old worker to work", func() bool { return worker.stdout.has(`"n": 20}`) })
	client := must(impl.New(pool))(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(0, client.Migrate(ctx))(t)

	const touched = `SELECT id || state || attempt FROM braid.jobs WHERE state <> 'ready' OR attempt > 0 ORDER BY id`
	before := column[string](t, pool, touched)
	await(t, "the old worker to complain", func() bool { return worker.stderr.has("begin_step() does not exist") })
	old.refused("migrate")
	old.refused("enqueue", "live", "k")
	sentWaiting, sentLive := waiting.stopAfter(200), live.stopAfter(200)
	if after := column[string](t, pool, touched); !slices.Equal(before, after) {
		t.Errorf("the old worker changed jobs after the upgrade, from %v to %v", before, after)
	}

	wantWholeAndInOrder(t, drain(t, client, "backlog"), stored)
	wantWholeAndInOrder(t, drain(t, client, "strict"), stored)
	wantWholeAndInOrder(t, drain(t, client, "sql"), len(sentWaiting))
	for _, job := range drain(t, client, "live") {
		fmt.Fprintln(&worker.stdout, string(job.Args))
	}
	for _, args := range sentLive {
		if !worker.stdout.has(args) {
			t.Errorf("job %s never ran", args)
		}
	}
	for _, finding := range must(client.Doctor(t.Context()))(t) {
		if slices.Contains([]string{"invariant", "sequence_behind", "fault", "triggers", "privileges"}, finding.Cause) {
			t.Errorf("the doctor says: %s", finding.Text)
		}
	}
}

func TestAnAdditiveVersionAllowsARollingDeployAndARollback(t *testing.T) {
	t.Parallel()
	pool := testdb.Pool(t)
	this, next := program{t, build(t), pool}, program{t, build(t, nextVersion(t)...), pool}
	this.ok("migrate")
	sender, worker, former := newRole(t, pool), newRole(t, pool), newRole(t, pool)
	execute(t, pool, `SELECT braid.grant_enqueue('%s'), braid.grant_work('%s'), braid.grant_work('%s');
		REVOKE ALL ON ALL TABLES IN SCHEMA braid FROM %[3]s`, sender, worker, former)
	if said := next.refused("enqueue", "q", "k"); !strings.Contains(said, "run braid migrate") {
		t.Errorf("a newer library on an older schema said: %s", said)
	}

	running, load := this.start("work", "live", "--concurrency", "4", "--", "cat"), produce(t, pool, "live")
	await(t, "the worker to work", func() bool { return running.stdout.has(`"n": 20}`) })
	next.ok("migrate")
	for _, args := range load.stopAfter(100) {
		await(t, "the older worker to run "+args, func() bool { return running.stdout.has(args) })
	}
	if running.stderr.has("level=") {
		t.Errorf("the older worker logged: %s", &running.stderr)
	}

	upgraded := catalog(t, pool)
	this.ok("migrate")
	if !slices.Equal(catalog(t, pool), upgraded) {
		t.Error("the older library changed the newer schema")
	}
	this.ok("enqueue", "q", "k", "1")
	next.ok("enqueue", "q", "k", "2")
	if ran := this.ok("work", "q", "--until-empty", "--", "cat"); ran != "1\n2\n" {
		t.Errorf("after the rollback these ran: %q", ran)
	}

	for role, want := range map[string]string{sender: "t f f f", worker: "t t t t", former: "t t f t", "public": "f f f f"} {
		got := column[string](t, pool, `SELECT concat_ws(' ', has_function_privilege($1, 'braid.enqueue_note()', 'EXECUTE'),
			has_function_privilege($1, 'braid.read_note()', 'EXECUTE'), has_table_privilege($1, 'braid.notes', 'TRUNCATE'),
			has_sequence_privilege($1, 'braid.note_ids', 'UPDATE'))`, role)
		if got[0] != want {
			t.Errorf("on what was added, %s has %s, want %s", role, got[0], want)
		}
	}
}

func TestABreakingVersionRefusesOlderLibraries(t *testing.T) {
	t.Parallel()
	pool := migrated(t)
	breaking := append(nextVersion(t), edit{"impl/internal/schema/schema.go", "const OldestClient = ", "const OldestClient = Version + 0*"})
	program{t, build(t, breaking...), pool}.ok("migrate")
	this := program{t, build(t), pool}
	for _, said := range []string{this.refused("migrate"), this.refused("enqueue", "q", "k")} {
		if !strings.Contains(said, "upgrade the library") {
			t.Errorf("it said: %s", said)
		}
	}
}

// nextVersion adds a nullable column, a table, a sequence and two functions, one of them for producers.
func nextVersion(t *testing.T) []edit {
	t.Helper()
	const folder = "impl/internal/schema/"
	return []edit{
		{folder + "schema.go", "const Version = ", "const Version = 1 + "},
		{fmt.Sprintf("%stables/%03d/01_notes.sql", folder, currentSchema(t, schemaFolder)+1), "", `
			ALTER TABLE braid.queue_meta ADD COLUMN note text; CREATE TABLE braid.notes (); CREATE SEQUENCE braid.note_ids;`},
		{folder + "code/89_notes.sql", "", `
			CREATE OR REPLACE FUNCTION braid.enqueue_note() RETURNS integer SECURITY DEFINER RETURN 1;
			CREATE OR REPLACE FUNCTION braid.read_note() RETURNS integer SECURITY DEFINER RETURN 1;`},
		{folder + "code/99_privileges.sql", ",enqueue,", ",enqueue,enqueue_note,"},
	}
}

func buildIn(t *testing.T, source, pkg string) (binary string) {
	t.Helper()
	binary = filepath.Join(t.TempDir(), "braid")
	command := exec.CommandContext(t.Context(), "go", "build", "-C", source, "-ldflags=-s", "-o", binary, pkg)
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	return binary
}

// A program is a binary, usually the command line, and its database.
type program struct {
	t      *testing.T
	binary string
	pool   *pgxpool.Pool
}

type process struct {
	*exec.Cmd
	stdout, stderr transcript
}

func (p program) command(args []string) *process {
	ctx, cancel := context.WithTimeout(p.t.Context(), 3*patience)
	p.t.Cleanup(cancel)
	c := &process{Cmd: exec.CommandContext(ctx, p.binary, args...)}
	c.Env, c.Stdout, c.Stderr = append(os.Environ(), "DATABASE_URL="+p.pool.Config().ConnString()), &c.stdout, &c.stderr
	return c
}

// start runs a command until the test ends.
func (p program) start(args ...string) *process {
	p.t.Helper()
	c := p.command(args)
	must(0, c.Start())(p.t)
	p.t.Cleanup(func() { _ = c.Wait() })
	return c
}

func (p program) ok(args ...string) (stdout string) {
	p.t.Helper()
	c := p.command(args)
	if err := c.Run(); err != nil {
		p.t.Fatalf("braid %v: %v\n%s", args, err, &c.stderr)
	}
	return c.stdout.String()
}

// refused runs a command that must fail for the schema's version.
func (p program) refused(args ...string) (stderr string) {
	p.t.Helper()
	c := p.command(args)
	if err := c.Run(); err == nil || !c.stderr.has("at version") {
		p.t.Fatalf("braid %v: %v\n%s", args, err, &c.stderr)
	}
	return c.stderr.String()
}

// A transcript is output that is read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) has(text string) bool { return strings.Contains(s.String(), text) }

func (s *transcript) logger() *slog.Logger { return slog.New(slog.NewTextHandler(s, nil)) }

// payload is the arguments of a key's nth job.
func payload(key string, n int) string { return fmt.Sprintf(`{"key": %q,  "n": %d}`, key, n) }

func wantWholeAndInOrder(t *testing.T, jobs []*impl.RawJob, count int) {
	t.Helper()
	next := map[string]int{}
	for _, job := range jobs {
		if want := payload(job.Key, next[job.Key]); string(job.Args) != want {
			t.Fatalf("queue %s gave %s, want %s", job.Queue, job.Args, want)
		}
		next[job.Key]++
	}
	if len(jobs) != count {
		t.Fatalf("%d of %d jobs ran", len(jobs), count)
	}
}

// producers call braid.enqueue without a pause, one at each isolation level. No call may fail.
type producers struct {
	t       *testing.T
	running sync.WaitGroup
	stopped atomic.Bool
	sent    transcript
}

func produce(t *testing.T, pool *pgxpool.Pool, queue string) *producers {
	p := &producers{t: t}
	t.Cleanup(func() { p.stopAfter(0) })
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		p.running.Go(func() {
			ctx, key := context.WithoutCancel(t.Context()), string(level)
			for n := 0; !p.stopped.Load(); n++ {
				err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error {
					_, err := tx.Exec(ctx, `SELECT braid.enqueue($1, 'k', $2, ordering_key => $3::text), pg_sleep(0.02)`, queue, payload(key, n), key)
					return err
				})
				if err != nil {
					t.Errorf("enqueue %d at %s: %v", n, level, err)
					return
				}
				fmt.Fprintln(&p.sent, payload(key, n))
			}
		})
	}
	return p
}

// stopAfter lets some more jobs commit, and returns the arguments of all.
func (p *producers) stopAfter(more int) []string {
	p.t.Helper()
	sent := func() []string { return strings.FieldsFunc(p.sent.String(), func(r rune) bool { return r == '\n' }) }
	enough := len(sent()) + more
	await(p.t, "more jobs to be enqueued", func() bool { return len(sent()) >= enough || p.t.Failed() })
	p.stopped.Store(true)
	p.running.Wait()
	return sent()
}
