package impl_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// The examples get their databases from a process of its own. Were it imported,
// its Docker client would be in the go.sum of everyone who imports this package.
var databases struct {
	requests io.WriteCloser
	urls     *bufio.Reader
}

func TestMain(m *testing.M) {
	server := exec.Command("go", "run", "../internal/cmd/testdb")
	server.Stderr = os.Stderr
	requests, err := server.StdinPipe()
	check(err)
	urls, err := server.StdoutPipe()
	check(err)
	check(server.Start())
	databases.requests, databases.urls = requests, bufio.NewReader(urls)
	m.Run()
	check(requests.Close())
	check(server.Wait())
}

// exampleClient returns a client of a new, migrated database.
func exampleClient() (client *impl.Client, pool *pgxpool.Pool, done func()) {
	ctx := context.Background()
	_, err := fmt.Fprintln(databases.requests)
	check(err)
	url, err := databases.urls.ReadString('\n')
	check(err)
	pool, err = pgxpool.New(ctx, strings.TrimSpace(url))
	check(err)
	client, err = impl.New(pool, impl.WithLogger(slog.New(slog.DiscardHandler)))
	check(err)
	check(client.Migrate(ctx))
	return client, pool, pool.Close
}

// check stands for an application's error handling.
func check(err error) {
	if err != nil {
		panic(err)
	}
}
