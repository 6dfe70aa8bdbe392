package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/schema"
)

func (s *Store) Migrate(ctx context.Context) error {
	err := s.transact(ctx, func(tx pgx.Tx) error { return s.schema.Migrate(ctx, tx) })
	if errors.Is(err, schema.ErrNewer) {
		err = job.Errorf(job.ErrSchemaVersion, "%w", err)
	}
	return err
}

// Verify checks the schema's version, for a call that has no step to do so.
func (tx Tx) Verify(ctx context.Context) error { return tx.store.verify(ctx, tx.query) }

// verify checks the schema's version, once in a store's life.
func (s *Store) verify(ctx context.Context, q querier) error {
	if s.verified.Load() {
		return nil
	}
	var version int
	err := q(ctx, s.schema.Qualify(`SELECT braid.schema_version()`), nil, into(&version))
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && (pgErr.Code == codeNoSchema || pgErr.Code == codeNoFunction) {
		return job.Errorf(job.ErrSchemaVersion, "schema %q is not installed; run braid migrate, or call Migrate", s.schema)
	}
	switch {
	case err != nil:
		return err
	case version > schema.Version:
		return job.Errorf(job.ErrSchemaVersion, "schema %q is at version %d, newer than this library's %d; upgrade the library",
			s.schema, version, schema.Version)
	case version < schema.Version:
		return job.Errorf(job.ErrSchemaVersion, "schema %q is at version %d and this library needs %d; run braid migrate, or call Migrate",
			s.schema, version, schema.Version)
	}
	s.verified.Store(true)
	return nil
}
