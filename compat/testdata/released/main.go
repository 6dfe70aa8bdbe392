// This program is built against the last release. It stores jobs, each in a queue that is named for its case,
// and prints them. Once its input closes, it prints what its transactions' calls return.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

func main() {
	ctx := context.Background()
	config := must(pgxpool.ParseConfig(os.Getenv("DATABASE_URL")))
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // sends no types, so only a function's name and arity refuse a call
	pool := must(pgxpool.NewWithConfig(ctx, config))
	client := must(impl.New(pool))
	must(0, client.Migrate(ctx))

	var ids []int64
	enqueue := func(queue string, priority int, untilEnded bool) {
		ids = append(ids, must(client.Enqueue(ctx, impl.NewJob{
			Queue: queue, Kind: "stored", Args: json.RawMessage(`[1]`), Key: "key", Priority: priority, MaxAttempts: 7,
			Timeout: time.Minute, Metadata: map[string]string{"from": "release"}, Unique: &impl.Unique{Key: "one", UntilEnded: untilEnded},
		}))[0].ID)
	}
	start := func(queue string, lease time.Duration) impl.Lease {
		must(0, client.UpdateQueue(ctx, queue, func(s *impl.QueueSettings) { s.Strict = true }))
		enqueue(queue, 2, true)
		must(client.Enqueue(ctx, impl.NewJob{Queue: queue, Kind: "follower", Key: "key"}))
		return must(client.Claim(ctx, queue, impl.ClaimOptions{Lease: lease}))[0].Lease
	}
	enqueue("until-claimed", 1, false)
	enqueue("until-ended", 3, true)
	must(0, client.Fail(ctx, start("retried", time.Hour), errors.New("stored")))
	must(0, client.Retry(ctx, ids[len(ids)-1]))
	waiting := start("resumed", time.Hour)
	token := must(client.Callback(ctx, waiting))
	must(0, client.Fail(ctx, waiting, impl.Wait(time.Hour)))
	must(0, client.ResumeCallback(ctx, token, json.RawMessage(`"answer"`)))
	must(client.Maintain(ctx))
	running := start("running", time.Hour)
	start("expired", time.Millisecond)

	var jobs []impl.JobInfo
	for _, id := range ids {
		jobs = append(jobs, must(client.Job(ctx, id)))
	}
	must(0, json.NewEncoder(os.Stdout).Encode(jobs))
	must(io.ReadAll(os.Stdin))

	late := impl.NewJob{Queue: "late", Kind: "late"}
	for _, call := range []func(pgx.Tx) error{
		func(tx pgx.Tx) error { _, err := client.EnqueueTx(ctx, tx, late); return err },
		func(tx pgx.Tx) error { _, err := client.EnqueueTx(ctx, tx, late, late); return err },
		func(tx pgx.Tx) error { return client.CompleteTx(ctx, tx, running) },
	} {
		tx := must(pool.Begin(ctx))
		fmt.Printf("%v; then: %v\n", call(tx), tx.Commit(ctx))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
