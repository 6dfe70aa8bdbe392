package impl

import (
	"context"
	"database/sql"
)

// SQLTx is an open transaction of database/sql: a *sql.Tx, or a wrapper that passes statements on
// unchanged, such as sqlx's or GORM's tx.Statement.ConnPool. Bun's rewrites them, so pass its field Tx.
//
// A value that can begin a transaction but not commit one, such as a *sql.DB, is refused with [ErrInvalid].
type SQLTx interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}
