// Command tenants sends messages for many tenants through one gateway, with limits, fair turns, reminders,
// debounced announcements and digests. Run any number of processes on one database; see README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "`address` of the API")
	gateway := flag.String("gateway", "", "`URL` to post each message to (default: print it)")
	lease := flag.Duration("lease", 30*time.Second, "how long after this process dies its jobs are rescued")
	flag.Parse()
	if err := run(*listen, Gateway(*gateway), *lease); err != nil {
		fmt.Fprintln(os.Stderr, "tenants:", err)
		os.Exit(1)
	}
}

func run(listen string, gateway Gateway, lease time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer pool.Close()
	service, err := Open(ctx, pool, gateway)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())

	server := &http.Server{Handler: service.API(), ReadHeaderTimeout: time.Minute}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return service.Work(ctx, lease) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	return errors.Join(server.Shutdown(context.WithoutCancel(ctx)), group.Wait())
}
