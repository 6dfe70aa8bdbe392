// Package ledger is the application half of examples/ledger and of braid demo: accounts whose
// entries must each be applied once, and in order. It is what a team would write; package drill
// is what then goes wrong.
package ledger

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// Entry adds interest to an account's balance, and then an amount. Interest is on the balance
// at that moment, so the same entries in another order give another balance.
type Entry struct {
	Account     int   `json:"account"`
	Number      int   `json:"number"` // counts from 1 in each account
	BasisPoints int64 `json:"basis_points"`
	Cents       int64 `json:"cents"`
}

// PostEntry is the job. Its key has each account's entries claimed in the order of their enqueues.
var PostEntry = impl.Kind[Entry]{
	Name:  "post_entry",
	Queue: "ledger",
	Key:   func(e Entry) string { return "account-" + strconv.Itoa(e.Account) },
	// An account waits while its entry does, so the first retries come soon.
	Retry: func(attempt int, _ error) time.Duration { return time.Duration(attempt) * 20 * time.Millisecond },
}

// Ledger keeps its tables in the queue's database, which lets one transaction cover both.
type Ledger struct {
	Pool  *pgxpool.Pool
	Queue *impl.Client
}

// No constraint here would stop an entry that came twice or out of turn: that is left to the queue.
const tables = `
	CREATE TABLE accounts (id integer PRIMARY KEY, cents bigint NOT NULL DEFAULT 0, entries integer NOT NULL DEFAULT 0);
	CREATE TABLE postings (account integer, number integer, turn integer, shard integer)`

// Install creates the tables, the accounts 0 to accounts-1 and the queue.
func (l Ledger) Install(ctx context.Context, accounts, width int) error {
	if err := l.Queue.Migrate(ctx); err != nil {
		return err
	}
	if _, err := l.Pool.Exec(ctx, tables); err != nil {
		return err
	}
	if _, err := l.Pool.Exec(ctx, `INSERT INTO accounts (id) SELECT generate_series(0, $1 - 1)`, accounts); err != nil {
		return err
	}
	return l.Queue.UpdateQueue(ctx, PostEntry.Queue, func(s *impl.QueueSettings) {
		s.Width = width
		// Claimed in order is not enough: the next entry must wait out the one before it, retries included.
		s.Strict = true
	})
}

// Post enqueues entries, all or none. For two calls to be in order, the first must return before the second begins.
func (l Ledger) Post(ctx context.Context, entries []Entry) error {
	jobs := make([]impl.NewJob, len(entries))
	for i, entry := range entries {
		jobs[i] = PostEntry.New(entry)
	}
	_, err := l.Queue.Enqueue(ctx, jobs...)
	return err
}

// Apply is the handler. The job completes in the transaction that changes the balance, so both
// happen or neither does, and a worker that has lost its lease commits nothing.
func (l Ledger) Apply(ctx context.Context, job *impl.Job[Entry]) error {
	return pgx.BeginFunc(ctx, l.Pool, func(tx pgx.Tx) error {
		// This goes first because from here on the server ends the transaction if it idles for a
		// lease length. A worker that freezes cannot then keep the account's row locked.
		if err := l.Queue.CompleteTx(ctx, tx, job.Lease); err != nil {
			return err
		}
		return Write(ctx, tx, job.Args, job.Shard)
	})
}

// Write changes the balance and records the posting.
func Write(ctx context.Context, tx pgx.Tx, e Entry, shard int) error {
	written, err := tx.Exec(ctx, `
		WITH account AS (
			UPDATE accounts SET cents = cents + cents * $3 / 10000 + $4, entries = entries + 1
			WHERE id = $1 RETURNING id, entries)
		INSERT INTO postings SELECT id, $2, entries, $5 FROM account`,
		e.Account, e.Number, e.BasisPoints, e.Cents, shard)
	if err == nil && written.RowsAffected() == 0 {
		// No retry can mend this. The job is dead, and holds its key until it is redriven or discarded.
		return impl.Permanent(fmt.Errorf("no account %d", e.Account))
	}
	return err
}
