package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/dashboard"
	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/scratchdb"
)

const (
	tokenVariable  = "BRAID_SERVE_TOKEN"
	minTokenBytes  = 16
	requestTimeout = time.Minute
)

type server struct {
	*app
	address string
	demo    bool
	options dashboard.Options
}

func newServeCommand(a *app) *cobra.Command {
	s := server{app: a}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the dashboard, and /metrics for Prometheus",
		Long: `Serve the dashboard, and the queues' gauges at /metrics.

By default it listens on loopback and changes nothing. Any other address needs
a token of 16 bytes or more in ` + tokenVariable + `, which a browser gives
as the password and Prometheus as a bearer token.

With --demo it never uses your database: it makes a throwaway one, as braid demo
does, and keeps it busy with sample jobs.`,
		Example: `  braid serve --demo
  braid serve --allow-changes
  ` + tokenVariable + `=$(cat token) braid serve --listen :7480 --host queues.example.com`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&s.address, "listen", "127.0.0.1:7480", "the `address` to listen on")
	flags.StringArrayVar(&s.options.Hosts, "host", nil, "a host `name` to answer to, besides localhost and IP addresses (repeatable)")
	flags.BoolVar(&s.options.AllowChanges, "allow-changes", false, "let visitors redrive dead jobs")
	flags.BoolVar(&s.demo, "demo", false, "show sample traffic on a throwaway database")
	return cmd
}

func (s *server) listen() (net.Listener, error) {
	s.options.Token = os.Getenv(tokenVariable)
	address, err := net.ResolveTCPAddr("tcp", s.address)
	switch {
	case err != nil:
		return nil, usagef("--listen: %w", err)
	case s.options.Token == "" && !address.IP.IsLoopback():
		return nil, usagef("%s is not a loopback address, so it needs a token; set %s", s.address, tokenVariable)
	case s.options.Token != "" && len(s.options.Token) < minTokenBytes:
		return nil, usagef("%s must have at least %d bytes, not %d", tokenVariable, minTokenBytes, len(s.options.Token))
	}
	return net.ListenTCP("tcp", address)
}

func (s *server) run(ctx context.Context) error {
	listener, err := s.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.demo {
		var remove func()
		if s.databaseURL, remove, err = scratchdb.Open(ctx, scratchdb.Local); err != nil {
			return err
		}
		defer remove()
		s.options.AllowChanges = true
	}
	client, err := s.meteredClient(ctx)
	if err != nil {
		return err
	}
	defer s.pool.Close() // before a demo's database goes

	tasks, ctx := errgroup.WithContext(ctx)
	if s.demo {
		traffic := sampleTraffic{client, s.pool, s.schema}
		if err := traffic.seed(ctx); err != nil {
			return err
		}
		tasks.Go(func() error { return traffic.run(ctx) })
	} else if _, err := client.Overview(ctx); err != nil {
		return err
	}

	board := dashboard.New(client, s.options)
	web := &http.Server{
		Handler: board, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: requestTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	tasks.Go(func() error { board.Watch(ctx); return nil })
	tasks.Go(func() error {
		url := "http://" + listener.Addr().String() + "/"
		if err := s.print(map[string]string{"url": url}, func(p *page) { p.linef("The dashboard is at %s", url) }); err != nil {
			return err
		}
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return tasks.Wait()
}

// meteredClient connects a client whose metrics are the dashboard's /metrics.
func (s *server) meteredClient(ctx context.Context) (*impl.Client, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	s.options.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2})
	logger := s.logger()
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("braid: metrics", "error", err) }))

	// The SDK would otherwise fold all series past its 2,000th into one.
	options := []impl.Option{impl.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithCardinalityLimit(0)))}
	if s.demo {
		options = append(options, impl.WithLogger(slog.New(slog.DiscardHandler))) // its jobs fail on purpose
	}
	client, err := s.client(ctx, options...)
	if err != nil {
		return nil, err
	}
	_, err = client.ObserveQueues()
	return client, err
}
