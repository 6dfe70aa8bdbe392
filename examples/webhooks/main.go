// Command webhooks shows an outbox: events are enqueued in the business transaction and delivered
// to each endpoint in order, with retries, a rate limit and redrive. Copy outbox.go. The other
// files put it through an outage, on a throwaway database and loopback servers:
//
//	go run ./examples/webhooks
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/scratchdb"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "webhooks:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	url, remove, err := scratchdb.Open(ctx, scratchdb.Local)
	if err != nil {
		return err
	}
	defer remove()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	return withOutbox(ctx, pool, 100, func(ctx context.Context, outbox *Outbox) error { return outage(ctx, outbox, os.Stdout) })
}

// withOutbox keeps a shop's outbox running for as long as use does.
func withOutbox(ctx context.Context, pool *pgxpool.Pool, perSecond float64, use func(context.Context, *Outbox) error) error {
	outbox, err := OpenOutbox(ctx, pool, perSecond)
	if err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, `CREATE TABLE orders (id integer PRIMARY KEY)`); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return outbox.Run(ctx) })
	err = use(ctx, outbox)
	stop()
	return errors.Join(err, group.Wait())
}

type order struct {
	ID       int       `json:"id"`
	PlacedAt time.Time `json:"placed_at"`
}

// placeOrder is the business transaction.
func placeOrder(ctx context.Context, outbox *Outbox, id int) error {
	return pgx.BeginFunc(ctx, outbox.pool, func(tx pgx.Tx) error {
		if err := outbox.Publish(ctx, tx, "order.placed", order{id, time.Now()}); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1)`, id)
		return err
	})
}

func outage(ctx context.Context, outbox *Outbox, out io.Writer) error {
	healthy, err := subscribeReceiver(ctx, outbox, "healthy")
	broken, brokenErr := subscribeReceiver(ctx, outbox, "broken")
	if err := errors.Join(err, brokenErr); err != nil {
		return err
	}
	report := func(when string, holds func(counts map[impl.State]int64) bool) error {
		return await(ctx, when, func() (bool, error) {
			counts, err := outbox.jobs.Counts(ctx, Deliver.Queue)
			if err != nil || !holds(counts) {
				return false, err
			}
			_, err = fmt.Fprintf(out, "%s: healthy has %v, broken has %v; %d blocked, %d dead\n",
				when, healthy.orders(), broken.orders(), counts[impl.StateBlocked], counts[impl.StateDead])
			return true, err
		})
	}

	broken.status.Store(http.StatusServiceUnavailable)
	for _, id := range []int{1, 2, 2, 3} {
		if err := placeOrder(ctx, outbox, id); err != nil {
			fmt.Fprintf(out, "order %d rolled back, and its event with it\n", id)
		}
	}
	err = report("503 is retried", func(counts map[impl.State]int64) bool {
		return len(healthy.orders()) == 3 && counts[impl.StateBlocked] == 2 && broken.refused.Load() > 0
	})
	if err != nil {
		return err
	}

	broken.status.Store(http.StatusNotFound)
	if err := report("404 is not", func(counts map[impl.State]int64) bool { return counts[impl.StateDead] == 1 }); err != nil {
		return err
	}

	broken.status.Store(http.StatusOK)
	if _, err := outbox.Redrive(ctx, "broken"); err != nil {
		return err
	}
	return report("after a redrive", func(counts map[impl.State]int64) bool {
		return len(broken.orders()) == 3 && counts[impl.StateBlocked] == 0
	})
}

func await(ctx context.Context, what string, holds func() (bool, error)) error {
	deadline := time.Now().Add(2 * time.Minute)
	for {
		if ok, err := holds(); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) || ctx.Err() != nil {
			return errors.Join(fmt.Errorf("gave up waiting: %s", what), ctx.Err())
		}
		time.Sleep(5 * time.Millisecond)
	}
}
