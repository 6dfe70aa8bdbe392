//go:build faults

package faults

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/pgserver"
)

const notifyQueueFull = "54000"

// fillNotifyQueue leaves the server refusing every NOTIFY, until drain.
func (s *site) fillNotifyQueue() (drain func()) {
	t := s.t
	if s.major() < 17 {
		return s.feignFullNotifyQueue()
	}
	must(t, s.server.Restart(t.Context(), pgserver.Settings{"max_notify_queue_pages": "64"}))
	stuck := session(t, s.adminURL())
	for _, sql := range []string{"LISTEN other", "BEGIN"} {
		_, err := stuck.Exec(t.Context(), sql)
		must(t, err)
	}
	for {
		_, err := s.admin.Exec(t.Context(), "SELECT pg_notify('other', repeat('x', 7000))")
		if sqlState(err) == notifyQueueFull {
			break
		}
		must(t, err)
	}
	return func() {
		must(t, stuck.Close(t.Context()))
		s.awaitTrue("the queue to empty", "SELECT pg_notification_queue_usage() < 0.1")
	}
}

// Before PostgreSQL 17 the queue always holds 8 GB. So there the database's own two functions answer as they do when it is full.
func (s *site) feignFullNotifyQueue() (drain func()) {
	s.exec(`ALTER FUNCTION pg_notify RENAME TO real_notify;
		ALTER FUNCTION pg_notification_queue_usage RENAME TO real_usage;
		CREATE FUNCTION pg_catalog.pg_notification_queue_usage() RETURNS float8 RETURN 1;
		CREATE FUNCTION pg_catalog.pg_notify(text, text) RETURNS void LANGUAGE plpgsql AS 'BEGIN RAISE program_limit_exceeded; END'`)
	return func() {
		s.exec(`CREATE OR REPLACE FUNCTION pg_catalog.pg_notification_queue_usage() RETURNS float8 RETURN real_usage()`)
	}
}

// Another application listens and never reads, until the server's queue of notifications is full.
func TestAFullNotifyQueueFailsNoCommit(t *testing.T) {
	t.Parallel()
	s := emptySite(t, nil)
	drain := s.fillNotifyQueue()
	s.install()
	client, pool := s.client()
	ctx := bounded(t)

	enqueue(t, client, "cancelled", 0)
	must(t, client.Cancel(ctx, claim(t, client, "cancelled", 1)[0].ID))
	must(t, client.SetShards(ctx, "cancelled", 2))

	working, stop := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		return client.Work(working, impl.WorkConfig{}, kind("q").Handle(func(context.Context, *impl.Job[int64]) error { return nil }))
	})
	s.awaitTrue("the worker to start", "SELECT count(*) > 0 FROM braid.workers")
	enqueue(t, client, "q", 1)
	must(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err := client.EnqueueTx(ctx, tx, kind("q").New(2))
		return err
	}))
	s.awaitTrue("the worker to poll", "SELECT count(*) = 2 FROM braid.jobs WHERE queue = 'q' AND state = 'completed'")
	stop()
	must(t, group.Wait())

	wantFindings(t, client, "notify_full")
	drain()
	wantFindings(t, client)
}
