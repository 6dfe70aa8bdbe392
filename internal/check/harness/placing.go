package harness

import (
	"cmp"
	"context"
)

// manyPacks is more than a plan leaves unplaced.
const manyPacks = 1000

// place gives a queue's packs their places, in steps of the plan's bound, each in
// a transaction of its own.
func (c call) place(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		err = c.sqlStep(ctx, "SELECT braid.place_queue(braid.queue_id($1), $2)", []any{c.Queue, cmp.Or(c.Max, manyPacks)}, &more)
	}
	return err
}

// restore leaves the database as a copy into a younger cluster would: its packs are
// inserted again, the stored transaction ids lie in the future, and sequences start anew.
// No copy holds an open transaction, so it does nothing while the plan has one.
func (c call) restore(ctx context.Context) error {
	if c.anyTx(func(*callerTx) bool { return true }) {
		return nil
	}
	_, err := c.pool.Exec(ctx, `
		CREATE TEMPORARY TABLE dumped ON COMMIT DROP AS SELECT * FROM braid.packs;
		DELETE FROM braid.packs;
		INSERT INTO braid.packs SELECT * FROM dumped ORDER BY id;
		UPDATE braid.arrivals SET xid = (xid::text::bigint + 1000000)::text::xid8;
		UPDATE braid.bookmarks SET open_xids = ARRAY(SELECT (x::text::bigint + 1000000)::text::xid8 FROM unnest(open_xids) x);
		SELECT setval('braid.stamps', 1, false), setval('braid.ring', 1, false)`)
	return err
}

func (c call) loseStamps(ctx context.Context) error {
	_, err := c.pool.Exec(ctx, "DELETE FROM braid.arrivals")
	return err
}
