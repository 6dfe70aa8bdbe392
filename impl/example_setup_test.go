package impl_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// exampleClient returns a client of a new, migrated database, which done drops.
func exampleClient() (client *impl.Client, pool *pgxpool.Pool, done func()) {
	scope := &exampleScope{}
	pool = testdb.Pool(scope)
	client, err := impl.New(pool, impl.WithLogger(slog.New(slog.DiscardHandler)))
	check(err)
	check(client.Migrate(context.Background()))
	return client, pool, scope.end
}

// check stands for an application's error handling.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// exampleScope is as much of a test as testdb needs, so that the examples share the tests' server.
type exampleScope struct {
	testing.TB
	cleanups []func()
}

func (*exampleScope) Helper()                           {}
func (*exampleScope) Failed() bool                      { return false }
func (*exampleScope) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*exampleScope) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (s *exampleScope) Cleanup(cleanup func())          { s.cleanups = append(s.cleanups, cleanup) }

func (s *exampleScope) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
