package enginetest

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// cutConn is a proxy that, once armed, withholds the end of a claim's request and all that follows.
type cutConn struct {
	net.Conn
	withhold *atomic.Int32
	cut      bool
}

func (c *cutConn) Write(p []byte) (int, error) {
	n := int(c.withhold.Load())
	switch {
	case c.cut:
		return len(p), nil
	case n == 0 || !bytes.Contains(p, []byte("vanishing")):
		return c.Conn.Write(p)
	}
	c.cut = true
	_, err := c.Conn.Write(p[:len(p)-n])
	return len(p), err
}

// vanishInAClaim leaves a session that has claimed from "q", and waits for the last bytes of its COMMIT.
func (f *fixture) vanishInAClaim(mode pgx.QueryExecMode, withheld int32) {
	f.t.Helper()
	var withhold atomic.Int32
	gone := f.reconnect(func(c *pgxpool.Config) {
		dial := c.ConnConfig.DialFunc
		c.ConnConfig.DefaultQueryExecMode, c.ConnConfig.TLSConfig, c.ConnConfig.Fallbacks = mode, nil, nil
		c.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			return &cutConn{Conn: conn, withhold: &withhold}, err
		}
	})
	withhold.Store(withheld)
	f.spawn(func() error {
		_, err := gone.Claim(f.ctx, "q", impl.ClaimOptions{Worker: "vanishing"})
		return err
	})
	f.eventually("the claim holds its locks", func() bool {
		return queryOne[bool](f, `SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE datname = current_database() AND state = 'active' AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL)`)
	})
}

func (f *fixture) shortenStallLimit() {
	f.exec(`CREATE OR REPLACE FUNCTION braid.stall_limit() RETURNS interval LANGUAGE sql STABLE RETURN interval '2 seconds'`)
}

// A client vanishes after its claim's statement has arrived, and before its COMMIT has.
func TestAVanishedClaimersLocksAreFreed(t *testing.T) {
	t.Parallel()
	const sync, execute = 5, 10 // the sizes of the last two messages
	for name, c := range map[string]struct {
		mode     pgx.QueryExecMode
		withheld int32
	}{
		"in the commit's last byte": {pgx.QueryExecModeCacheStatement, sync + 1},
		"in its Bind":               {pgx.QueryExecModeCacheStatement, sync + execute + 20},
		"with nothing prepared":     {pgx.QueryExecModeExec, sync + execute},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.stopClock()
			id := f.enqueue(numbered(1, ""))[0].ID
			f.vanishInAClaim(c.mode, c.withheld)
			application := f.begin(pgx.ReadCommitted)
			f.enqueueTx(application, inQueue("other", numbered(2, "")))
			f.maintain()
			f.wantClaim()

			f.shortenStallLimit()
			f.work(eager, numberKind.Handle(succeed))
			wantEqual(f, "attempts", f.awaitState(id, impl.StateCompleted).Attempt, 1)
			f.must(application.Commit(f.ctx))
		})
	}
}

// The same, where no worker runs and the program calls Maintain.
func TestMaintainFreesAVanishedClaimersLocks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.stopClock()
	f.enqueue(numbered(1, ""))
	f.vanishInAClaim(pgx.QueryExecModeCacheDescribe, 6)
	f.shortenStallLimit()
	f.eventually("the job can be claimed", func() bool {
		f.maintain()
		return len(f.claim(1)) == 1
	})
}
