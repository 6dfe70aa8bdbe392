// Package schema holds Braid's SQL and installs it. Tables change through the numbered
// folders, v1 and then those of tables/; code/ has every function and view. The files name the schema "braid"; [Name.Qualify]
// points them at another.
package schema

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Version is the schema version that this library speaks.
const Version = 2

// Default is the schema that the SQL is written for.
const Default Name = "braid"

//go:embed v1/*.sql tables/*/*.sql code/*.sql
var files embed.FS

// ErrNewer is returned for a schema that a later library has migrated.
var ErrNewer = errors.New("the schema is newer than this library")

// Name is a schema's name.
type Name string

// The name is pasted into identifiers, string literals and format strings alike.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_ .-]*$`)

// Valid reports whether the SQL can be pointed at n.
func (n Name) Valid() bool {
	return len(n) <= 63 && plainName.MatchString(string(n)) && !strings.HasPrefix(string(n), "pg_")
}

// Qualify rewrites sql to use this schema.
func (n Name) Qualify(sql string) string {
	if n == Default {
		return sql
	}
	return strings.ReplaceAll(sql, "braid.", n.quoted()+".")
}

func (n Name) quoted() string { return pgx.Identifier{string(n)}.Sanitize() }

// Migrate brings the schema up to [Version] inside tx, which must be READ COMMITTED
// so that it sees the work of a migration that it waited for.
func (n Name) Migrate(ctx context.Context, tx pgx.Tx) error {
	installed, err := n.lock(ctx, tx)
	if err != nil {
		return err
	}
	if installed > Version {
		return fmt.Errorf("%w: it is at version %d and the library at %d; upgrade the library", ErrNewer, installed, Version)
	}
	for version := installed + 1; version <= Version; version++ {
		if err := n.apply(ctx, tx, version); err != nil {
			return err
		}
	}
	if installed == Version {
		return nil
	}
	return n.run(ctx, tx, "code")
}

// lock waits for other migrations, and returns the version that they left.
func (n Name) lock(ctx context.Context, tx pgx.Tx) (version int, err error) {
	_, err = tx.Exec(ctx, `SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0`)
	if err != nil {
		return 0, err
	}
	if _, err = tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('braid migrate'), hashtext($1))`, string(n)); err != nil {
		return 0, err
	}
	var (
		encoding             string
		hasSchema, hasLedger bool
	)
	err = tx.QueryRow(ctx, `SELECT current_setting('server_encoding'),
		EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations')`,
		string(n)).Scan(&encoding, &hasSchema, &hasLedger)
	switch {
	case err != nil:
		return 0, err
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return 0, fmt.Errorf("the database's encoding is %s, which cannot hold all JSON; use a UTF8 database", encoding)
	case hasLedger:
		err = tx.QueryRow(ctx, n.Qualify(`SELECT coalesce(max(version), 0) FROM braid.migrations`)).Scan(&version)
		return version, err
	case !hasSchema: // IF NOT EXISTS would need the right to create schemas even where one was provided
		if _, err = tx.Exec(ctx, `CREATE SCHEMA `+n.quoted()); err != nil {
			return 0, err
		}
	}
	_, err = tx.Exec(ctx, n.Qualify(
		`CREATE TABLE braid.migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`))
	return 0, err
}

func (n Name) apply(ctx context.Context, tx pgx.Tx, version int) error {
	folder := fmt.Sprintf("tables/%03d", version)
	if version == 1 {
		folder = "v1"
	}
	if err := n.run(ctx, tx, folder); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, n.Qualify(`INSERT INTO braid.migrations (version) VALUES ($1)`), version)
	return err
}

func (n Name) run(ctx context.Context, tx pgx.Tx, folder string) error {
	paths, err := fs.Glob(files, folder+"/*.sql")
	if err != nil {
		return err
	}
	for _, path := range paths {
		sql, err := files.ReadFile(path)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, n.Qualify(string(sql))); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
