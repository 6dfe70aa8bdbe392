package main

import (
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/pgserver"
)

// This is here so that no importer of the library gets GORM in its go.sum.
func TestGORMTransactionsWorkUnwrapped(t *testing.T) {
	ctx := t.Context()
	server, err := pgserver.Start(ctx, nil)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	pool, err := openPool(ctx, server.URL())
	must(t, err)
	t.Cleanup(pool.Close)
	worker, err := impl.New(pool)
	must(t, err)
	must(t, worker.Migrate(ctx))

	for _, prepared := range []bool{true, false} {
		queue := fmt.Sprint("prepared-", prepared)
		db, err := gorm.Open(postgres.Open(server.URL()), &gorm.Config{PrepareStmt: prepared})
		must(t, err)
		standard, err := db.DB()
		must(t, err)
		t.Cleanup(func() { must(t, standard.Close()) })
		client, err := impl.New(nil)
		must(t, err)

		now, later := impl.NewJob{Queue: queue, Kind: "k"}, impl.NewJob{Queue: queue, Kind: "k", Delay: time.Hour}
		if _, err := client.EnqueueSQLTx(ctx, db.Statement.ConnPool, now); !errors.Is(err, impl.ErrInvalid) {
			t.Errorf("%s: outside a transaction, got %v", queue, err)
		}
		ids, err := worker.Enqueue(ctx, now, now, now, later)
		must(t, err)
		running, err := worker.Claim(ctx, queue, impl.ClaimOptions{Max: 1})
		must(t, err)

		errUndo := errors.New("undo")
		for _, c := range []struct {
			result error
			want   map[impl.State]int64
		}{
			{errUndo, map[impl.State]int64{impl.StateRunning: 1, impl.StateReady: 2, impl.StateScheduled: 1}},
			{nil, map[impl.State]int64{impl.StateCompleted: 1, impl.StateCancelled: 1, impl.StateScheduled: 1, impl.StateReady: 3}},
		} {
			err := db.Transaction(func(tx *gorm.DB) error {
				conn := tx.Statement.ConnPool
				_, err := client.EnqueueSQLTx(ctx, conn, now, now)
				must(t, errors.Join(err, client.CompleteSQLTx(ctx, conn, running[0].Lease), client.CancelSQLTx(ctx, conn, ids[1].ID),
					client.RescheduleSQLTx(ctx, conn, ids[2].ID, time.Now().Add(time.Hour)), client.RetrySQLTx(ctx, conn, ids[3].ID)))
				return c.result
			})
			counts, countErr := worker.Counts(ctx, queue)
			if must(t, countErr); !errors.Is(err, c.result) || !maps.Equal(counts, c.want) {
				t.Errorf("%s: after %v, got %v, want %v", queue, err, counts, c.want)
			}
		}
	}
}
