package store

import (
	"context"
	"database/sql"
	"errors"
	"reflect"

	"github.com/braid/braid/impl/internal/job"
)

// SQLTx is impl.SQLTx.
type SQLTx interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// InSQL returns a Tx whose every call fails if tx is no transaction.
func (s *Store) InSQL(tx SQLTx) Tx {
	refusal := checkSQLTx(tx)
	return Tx{s, func(ctx context.Context, sql string, args []any, each rowFunc) error {
		if refusal != nil {
			return refusal
		}
		rows, err := tx.QueryContext(ctx, sql, args...)
		if err != nil {
			return explain(err)
		}
		return explain(errors.Join(readRows(rows, each), rows.Close()))
	}}
}

// checkSQLTx refuses a pool or a connection, where each statement would commit alone.
func checkSQLTx(tx SQLTx) error {
	value := reflect.ValueOf(tx)
	if tx == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return job.Errorf(job.ErrInvalid, "the transaction is nil")
	}
	// By name, since each library's BeginTx returns a type of its own.
	if _, commits := tx.(interface{ Commit() error }); !commits && value.MethodByName("BeginTx").IsValid() {
		return job.Errorf(job.ErrInvalid, "a %T is not a transaction; begin one, and pass that", tx)
	}
	return nil
}
