package drill

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/demo/ledger"
)

const (
	workerVariable    = "BRAID_DRILL_WORKER"
	workerConnections = 8
	failurePercent    = 2
	// lateErrorPercent of attempts return an error after their commit, as if its answer had been lost.
	lateErrorPercent = 1
)

// A worker tells the drill of each of these with one byte on standard output.
const (
	noteFailed    = 'f'
	noteLateError = 'e'
	noteOvertaken = 'o'
)

var errPlanted = errors.New("a planted failure")

// orders travel to a worker by pipe, since the URL may hold a password.
type orders struct {
	URL     string
	Lease   time.Duration
	Without Defence
}

// WorkIfAsked never returns in a process that [Run] started as a worker. In any other it does nothing.
func WorkIfAsked() {
	if os.Getenv(workerVariable) != "" {
		fmt.Fprintln(os.Stderr, work(context.Background()))
		os.Exit(1)
	}
}

func work(ctx context.Context) error {
	var o orders
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return err
	}
	l, err := openLedger(ctx, o.URL, workerConnections)
	if err != nil {
		return err
	}
	apply := l.Apply
	if o.Without == CompleteTx {
		apply = func(ctx context.Context, job *impl.Job[ledger.Entry]) error {
			return pgx.BeginFunc(ctx, l.Pool, func(tx pgx.Tx) error { return ledger.Write(ctx, tx, job.Args, job.Shard) })
		}
	}
	return l.Queue.Work(ctx, impl.WorkConfig{Lease: o.Lease, Middleware: []impl.Middleware{unreliable}}, ledger.PostEntry.Handle(apply))
}

func unreliable(next impl.HandlerFunc) impl.HandlerFunc {
	return func(ctx context.Context, job *impl.RawJob) error {
		luck := rand.IntN(100)
		if luck < failurePercent {
			note(noteFailed)
			return errPlanted
		}
		err := next(ctx, job)
		switch {
		case err == nil && luck < failurePercent+lateErrorPercent:
			note(noteLateError)
			return errPlanted
		case errors.Is(err, impl.ErrLeaseLost) || err != nil && errors.Is(context.Cause(ctx), impl.ErrLeaseLost):
			note(noteOvertaken)
		}
		return err
	}
}

func note(what byte) { _, _ = os.Stdout.Write([]byte{what}) }
