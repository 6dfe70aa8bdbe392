package enginetest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/braid/braid/impl"
)

// drainDeadly runs each job's only attempt with a handler that returns what result does.
func (f *fixture) drainDeadly(jobs int, result func(ctx context.Context, n int) error) (ids []int64) {
	f.t.Helper()
	for n := range jobs {
		ids = append(ids, f.enqueue(with(numbered(n, ""), func(j *impl.NewJob) { j.MaxAttempts = 1 }))[0].ID)
	}
	f.drain(impl.WorkConfig{}, impl.HandleQueue("q", func(ctx context.Context, job *impl.RawJob) error {
		return result(ctx, numbersOf([]*impl.RawJob{job})[0])
	}))
	f.wantCounts(map[impl.State]int64{impl.StateDead: int64(jobs)})
	return ids
}

func TestNoErrorOfAHandlerCrashesTheWorker(t *testing.T) {
	t.Parallel()
	var (
		noURL *url.Error
		noPG  *pgconn.PgError
	)
	results := []error{
		noURL, noPG, impl.Permanent(noURL), impl.RetryAfter(noPG, 0), fmt.Errorf("wrapped: %w", noURL), errors.Join(noURL, noPG),
	}
	newFixture(t).drainDeadly(len(results), func(_ context.Context, n int) error { return results[n] })
}

func TestAnErrorIsCutAfterItsBytesAreReplaced(t *testing.T) {
	t.Parallel()
	f, texts := newFixture(t), []string{strings.Repeat("\x00", 100_000), strings.Repeat("a\xff", 50_000), strings.Repeat("€", 2000)}
	for _, id := range f.drainDeadly(len(texts), func(_ context.Context, n int) error { return errors.New(texts[n]) }) {
		if kept := f.job(id).Errors[0].Error; len(kept) > 4096 || len(kept) < 4090 || !utf8.ValidString(kept) {
			t.Errorf("%d bytes were kept", len(kept))
		}
	}
}

func TestAWriteInAReadOnlyTransactionIsAnOrdinaryFailure(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.drainDeadly(200, func(ctx context.Context, _ int) error {
		return pgx.BeginTxFunc(ctx, f.pool, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `CREATE TABLE refused ()`)
			return err
		})
	})
	if stat := f.pool.Stat(); stat.NewConnsCount() > int64(stat.MaxConns()) {
		t.Errorf("a pool of %d opened %d connections", stat.MaxConns(), stat.NewConnsCount())
	}
}
