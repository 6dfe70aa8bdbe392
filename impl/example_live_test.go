package impl_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

func ExampleClient_SetScheduleTx() {
	ctx := context.Background()
	client, pool, done := exampleClient()
	defer done()

	Digest := impl.Kind[string]{Name: "digest", Queue: "mail"}
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return client.SetScheduleTx(ctx, tx, impl.Schedule{
			Name: "acme/digest", Cron: "0 9 * * mon-fri", Zone: "Asia/Tokyo", Job: Digest.New("acme"),
		})
	}))

	schedules, err := client.Schedules(ctx, impl.ScheduleFilter{Prefix: "acme/"})
	check(err)
	fmt.Println(schedules[0].Name, "is next at", schedules[0].NextTick.UTC().Format("15:04 MST"))
	// Output: acme/digest is next at 00:00 UTC
}

func ExampleQueueSet() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	client, _, done := exampleClient()
	defer done()

	var more impl.QueueSet
	config := impl.WorkConfig{QueuePrefixes: map[string]int{"tenant-": 5}, MoreQueues: &more}
	Sync := impl.Kind[string]{Name: "sync", Queue: "default"}
	ran, stopped := make(chan string), make(chan error)
	go func() {
		stopped <- client.Work(ctx, config, Sync.Handle(func(_ context.Context, job *impl.Job[string]) error {
			ran <- job.Queue
			return nil
		}))
	}()

	check(more.Add("imports", 2))
	for _, queue := range []string{"tenant-7", "imports"} {
		job := Sync.New("all")
		job.Queue = queue
		_, err := client.Enqueue(ctx, job)
		check(err)
		fmt.Println(<-ran)
	}
	stop()
	check(<-stopped)
	// Output:
	// tenant-7
	// imports
}
