package enginetest

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

// An application inserts a row and enqueues in one transaction, and then asks for the row's id as docs/sql.md says.
func TestCurrvalIsTheCallersIdAfterAnEnqueueAndItsCommit(t *testing.T) {
	f := stillFixture(t).alone()
	f.exec(`CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY (START WITH 7007))`)
	const currval = `SELECT currval(pg_get_serial_sequence('orders', 'id'))`
	var returned, beforeCommit int64
	tx := f.begin(pgx.ReadCommitted)
	f.must(tx.QueryRow(f.ctx, `INSERT INTO orders DEFAULT VALUES RETURNING id`).Scan(&returned))
	f.execIn(tx, `SELECT braid.enqueue('q', 'k')`)
	f.must(tx.QueryRow(f.ctx, currval).Scan(&beforeCommit))
	f.must(tx.Commit(f.ctx))
	wantEqual(f, "ids", []int64{returned, beforeCommit, queryOne[int64](f, currval)}, []int64{7007, 7007, 7007})
	wantEqual(f, "lastval is the caller's", queryOne[bool](f, `SELECT lastval() = 7007`), false)
}
