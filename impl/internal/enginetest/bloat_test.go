package enginetest

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

func TestNoBloatFromOrdinaryJobs(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(4)
	f.exec(`CREATE TABLE changes (what text);
		CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO public.changes VALUES (TG_OP || ' ' || TG_TABLE_NAME); RETURN NULL; END $$;
		DO $$
		DECLARE t regclass;
		BEGIN
		  FOR t IN SELECT oid FROM pg_class WHERE relnamespace = 'braid'::regnamespace AND relkind = 'r' LOOP
		    EXECUTE format('CREATE TRIGGER note AFTER UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION note_change()', t);
		  END LOOP;
		END $$`)
	produce := func() {
		f.enqueue(numbered(1, ""))
		f.enqueue(acrossKeys(1, 300, 10)...)
		f.enqueue(with(numbered(1, ""), func(j *impl.NewJob) { j.Priority, j.Timeout, j.Metadata = 1, time.Hour, map[string]string{"a": "b"} }))
		tx := f.begin(pgx.Serializable)
		f.enqueueTx(tx, numbered(1, "a"))
		f.enqueueTx(tx, numberedRange(1, 200, "")...)
		f.execIn(tx, `SELECT braid.enqueue('q', 'k', ordering_key => 'a')`)
		f.must(tx.Commit(f.ctx))
	}
	produce()
	job := f.claim(1)[0]
	f.must(pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error { return f.CompleteTx(f.ctx, tx, job.Lease) }))
	f.consume("q", 64)
	wantEqual(f, "rescued", f.expireLeases(), nil)
	produce()
	f.consume("q", 64)
	f.wantCounts(map[impl.State]int64{impl.StateCompleted: 2 * 504})
	wantEqual(f, "rows updated or deleted", queryAll[string](f, `SELECT what FROM changes`), nil)
	wantEqual(f, "lease rows", queryOne[int](f, `SELECT count(*) FROM braid.leases`), 0)

	// The triggers do notice a job that is not ordinary.
	f.must(f.Retry(f.ctx, f.enqueue(delayedBy(time.Hour, numbered(1, "")))[0].ID))
	wantEqual(f, "rows updated or deleted", queryAll[string](f, `SELECT what FROM changes`), []string{"DELETE deferred_jobs"})
}

// footprint changes with any write to the schema: each relation's file and size, each row's version
// and lock, and each sequence's value.
func (f *fixture) footprint() []string {
	return queryAll[string](f, `
		SELECT concat_ws(' ', c.relname, c.relfilenode, pg_relation_size(c.oid), CASE c.relkind
		  WHEN 'S' THEN pg_sequence_last_value(c.oid)::text
		  ELSE query_to_xml(format('SELECT ctid, xmin, xmax FROM %s', c.oid::regclass), false, true, '')::text END)
		FROM pg_class c WHERE c.relnamespace = 'braid'::regnamespace AND c.relkind IN ('r', 'S') ORDER BY c.relname`)
}

// stepCounter counts the steps that call a function of the schema.
type stepCounter struct {
	function string
	calls    atomic.Int32
}

func (c *stepCounter) TraceBatchQuery(_ context.Context, _ *pgx.Conn, data pgx.TraceBatchQueryData) {
	if strings.Contains(data.SQL, c.function) {
		c.calls.Add(1)
	}
}

func (*stepCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

func (*stepCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}
func (*stepCounter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData) {}
func (*stepCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestNoBloatFromIdleWorkers(t *testing.T) {
	f := stillFixture(t)
	// What an idle system may well hold: a paused backlog, a job for later, and a strict, limited queue.
	f.must(f.Pause(f.ctx, "paused"))
	f.enqueue(inQueue("paused", numbered(1, "")), delayedBy(1000*time.Hour, numbered(1, "")), numbered(2, "a"))
	f.setQueue(func(s *impl.QueueSettings) { s.Strict, s.RateLimit = true, 100 })
	f.consume("q", 1)
	f.turnRing()
	f.must(f.SetKeepFinished(f.ctx, time.Millisecond))
	f.passTime(time.Hour)
	f.maintain()

	passes := &stepCounter{function: "braid.tidy"}
	idle := func(context.Context, *impl.RawJob) error { return nil }
	f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = passes }).work(
		impl.WorkConfig{Lease: 80 * time.Millisecond, PollInterval: 20 * time.Millisecond},
		impl.HandleQueue("q", idle), impl.HandleQueue("paused", idle), impl.HandleQueue("unused", idle))
	awaitPasses := func() {
		target := passes.calls.Load() + 2
		f.eventually("the worker has made a whole pass", func() bool { return passes.calls.Load() >= target })
	}
	awaitPasses()
	before := f.footprint()
	for range 3 {
		f.passTime(time.Minute)
		awaitPasses()
	}
	after := f.footprint()
	wantEqual(f, "relations", len(after), len(before))
	for i := range before {
		if after[i] != before[i] && !strings.HasPrefix(after[i], "workers ") {
			t.Errorf("written while idle:\n%s\n%s", before[i], after[i])
		}
	}
	wantEqual(f, "presence rows", queryOne[int](f, `SELECT count(*) FROM braid.workers`), 1)
}
