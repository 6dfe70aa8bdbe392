package impl

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/impl/internal/schema"
	"github.com/braid/braid/impl/internal/telemetry"
)

// Client is a handle on the queues of one schema. It is safe for concurrent use, and needs no closing.
type Client struct {
	options
	pool      *pgxpool.Pool
	origin    *Client // of a worker's own client: the one whose pool the handlers use
	telemetry *telemetry.Telemetry
	verified  atomic.Bool // whether the schema's version has been seen to match
	routes    routes
	shared    sharedCommits
}

type options struct {
	schema  schema.Name
	logger  *slog.Logger
	meters  metric.MeterProvider
	tracers trace.TracerProvider
}

// extensible, as a struct's first field, rules out == and literals without field names,
// so that a later release can add a field of any type.
type extensible [0]func()

// Option changes a default of [New].
type Option func(*options)

// WithSchema names the schema that holds the queues. The default is "braid".
func WithSchema(name string) Option { return func(o *options) { o.schema = schema.Name(name) } }

// WithLogger sets where workers log. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// WithMeterProvider sets where metrics go. The default is OpenTelemetry's global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(o *options) { o.meters = p } }

// WithTracerProvider sets where spans go. The default is OpenTelemetry's global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(o *options) { o.tracers = p } }

// New makes a client. It does not touch the database. A program that only enqueues in its
// own transactions, as one built on database/sql may, can pass a nil pool.
func New(pool *pgxpool.Pool, opts ...Option) (*Client, error) {
	o := options{schema: schema.Default}
	for _, opt := range opts {
		opt(&o)
	}
	if o.logger == nil {
		o.logger = slog.Default()
	}
	if o.meters == nil {
		o.meters = otel.GetMeterProvider()
	}
	if o.tracers == nil {
		o.tracers = otel.GetTracerProvider()
	}
	if !o.schema.Valid() {
		return nil, failed("new client", errorf(ErrInvalid,
			"schema name %q must be 1 to 63 bytes of letters, digits, spaces and _.-, and not start with pg_", o.schema))
	}
	instruments, err := telemetry.New(o.meters, o.tracers)
	if err != nil {
		return nil, failed("new client", err)
	}
	return &Client{options: o, pool: pool, telemetry: instruments}, nil
}

// Migrate installs or upgrades the schema. It is safe to call again, and from many processes at once.
// A schema that is newer than the library is refused with [ErrSchemaVersion].
func (c *Client) Migrate(ctx context.Context) error {
	err := c.transact(ctx, func(tx pgx.Tx) error { return c.schema.Migrate(ctx, tx) })
	if errors.Is(err, schema.ErrNewer) {
		err = errorf(ErrSchemaVersion, "%w", err)
	}
	return failed("migrate", err)
}

// verify checks the schema's version, once in a client's life.
func (c *Client) verify(ctx context.Context, q querier) error {
	if c.verified.Load() {
		return nil
	}
	var version int
	err := q(ctx, c.schema.Qualify(`SELECT braid.schema_version()`), nil, into(&version))
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && (pgErr.Code == codeNoSchema || pgErr.Code == codeNoFunction) {
		return errorf(ErrSchemaVersion, "schema %q is not installed; run braid migrate, or call Migrate", c.schema)
	}
	switch {
	case err != nil:
		return err
	case version > schema.Version:
		return errorf(ErrSchemaVersion, "schema %q is at version %d, newer than this library's %d; upgrade the library",
			c.schema, version, schema.Version)
	case version < schema.Version:
		return errorf(ErrSchemaVersion, "schema %q is at version %d and this library needs %d; run braid migrate, or call Migrate",
			c.schema, version, schema.Version)
	}
	c.verified.Store(true)
	return nil
}
