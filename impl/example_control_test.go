package impl_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// A booking's reminder is cancelled with it.
func ExampleClient_CancelTx() {
	ctx := context.Background()
	client, pool, done := exampleClient()
	defer done()
	job := SendEmail.New(Email{To: "a@example.com"})
	job.Delay = 24 * time.Hour
	enqueued, err := client.Enqueue(ctx, job)
	check(err)
	_, err = pool.Exec(ctx, fmt.Sprintf(`CREATE TABLE bookings AS SELECT 7 AS id, %d::bigint AS reminder`, enqueued[0].ID))
	check(err)

	unbook := func(booking int) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			var reminder int64
			if err := tx.QueryRow(ctx, `DELETE FROM bookings WHERE id = $1 RETURNING reminder`, booking).Scan(&reminder); err != nil {
				return err
			}
			err := client.CancelTx(ctx, tx, reminder)
			if errors.Is(err, impl.ErrWrongState) || errors.Is(err, impl.ErrNotFound) {
				return nil // it has been sent already
			}
			return err
		})
	}
	check(unbook(7))
	info, err := client.Job(ctx, enqueued[0].ID)
	check(err)
	fmt.Println(info.State)
	// Output: cancelled
}

// Three edits make one job, which runs five seconds after the last, or a minute after the first.
func ExampleUnique_debounce() {
	ctx := context.Background()
	client, _, done := exampleClient()
	defer done()
	type Page struct {
		ID      string
		Version int
	}
	Reindex := impl.Kind[Page]{Name: "reindex", Queue: "search"}
	for _, page := range []Page{{"home", 1}, {"home", 2}, {"home", 3}} {
		job := Reindex.New(page)
		job.Delay = 5 * time.Second
		job.Unique = &impl.Unique{Key: page.ID, Replace: true, MaxWait: time.Minute}
		_, err := client.Enqueue(ctx, job)
		check(err)
	}
	listed, err := client.Jobs(ctx, impl.JobFilter{Queue: "search"})
	check(err)
	fmt.Println(len(listed.Jobs), string(listed.Jobs[0].Args))
	// Output: 1 {"ID":"home","Version":3}
}
