package crew

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/traces"
)

const applicationName = "braid crew"

var errCut = errors.New("the connection was cut")

// A link is one client's way to the database. As its pool's tracer it knows which call a
// connection is making, and as its dialer it can lose the answer, or cut the client off.
type link struct {
	pool *pgxpool.Pool
	// calling hears of a call before it is sent, and returns what is to hear whether it failed.
	calling func(of traces.Action, args []any) func(failed bool)
	lost    func(of traces.Action)

	mu     sync.Mutex
	wires  map[*wire]bool
	down   chan struct{} // while it is cut off; closed when it is back
	closed bool
	toLose map[traces.Action]bool
}

// open makes a pool like the given one, whose connections go through the link.
func (l *link) open(ctx context.Context, like *pgxpool.Pool) (err error) {
	l.wires, l.toLose = map[*wire]bool{}, map[traces.Action]bool{}
	config := like.Config()
	dial := config.ConnConfig.DialFunc
	config.MinConns, config.ConnConfig.Tracer, config.ConnConfig.ConnectTimeout = 0, l, callLimit
	config.ConnConfig.RuntimeParams["application_name"] = applicationName
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := l.awaitUp(ctx); err != nil {
			return nil, err
		}
		return dial(ctx, network, address)
	}
	// Above TLS, so that answers can be read.
	config.ConnConfig.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, conn net.Conn) (net.Conn, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.down != nil || l.closed {
			return conn, errCut
		}
		w := &wire{Conn: conn, link: l}
		l.wires[w] = true
		return w, nil
	}
	l.pool, err = pgxpool.NewWithConfig(ctx, config)
	return err
}

func (l *link) awaitUp(ctx context.Context) error {
	l.mu.Lock()
	down, closed := l.down, l.closed
	l.mu.Unlock()
	switch {
	case closed:
		return errCut
	case down == nil:
		return nil
	}
	select {
	case <-down:
		return l.awaitUp(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// cut breaks every connection. New ones wait for mend.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down == nil {
		l.down = make(chan struct{})
	}
	for w := range l.wires {
		_ = w.Conn.Close() // it may be broken already
	}
	clear(l.wires)
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down != nil {
		close(l.down)
		l.down = nil
	}
}

// close cuts the link for good.
func (l *link) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.cut()
	l.mend()
	go l.pool.Close() // it waits for a broken worker
}

func (l *link) connections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.wires)
}

// lose says whether the next answer to such a call is lost.
func (l *link) lose(of traces.Action, lose bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.toLose[of] = lose
}

// enqueueOne is the call that enqueues a single job, and so never a shared commit.
const enqueueOne traces.Action = "enqueue_job"

var callsByFunction = map[string]traces.Action{
	".claim(": traces.Claim, ".extend(": traces.Extend, ".complete(": traces.Complete, ".fail(": traces.Fail,
	".enqueue_packs(": traces.Enqueue, ".enqueue_job(": enqueueOne, ".fire_schedules(": traces.Commit,
}

type callEnd struct{}

func (l *link) TraceBatchStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	for _, query := range data.Batch.QueuedQueries {
		for function, of := range callsByFunction {
			if strings.Contains(query.SQL, function) {
				l.carry(conn, of)
				return context.WithValue(ctx, callEnd{}, l.calling(of, query.Arguments))
			}
		}
	}
	l.carry(conn, "")
	return ctx
}

func (l *link) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchEndData) {
	if end, _ := ctx.Value(callEnd{}).(func(bool)); end != nil {
		end(data.Err != nil)
	}
}

func (l *link) TraceQueryStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	l.carry(conn, "")
	return ctx
}

func (*link) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*link) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}

func (l *link) carry(conn *pgx.Conn, of traces.Action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	conn.PgConn().Conn().(*wire).call = of
}

// A wire is one connection of a link.
type wire struct {
	net.Conn
	link *link
	call traces.Action // guarded by link.mu
}

// Read loses an answer that says that the call has committed or, to a claim, that has a job.
func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	l := w.link
	l.mu.Lock()
	of, mark := w.call, "COMMIT\x00"
	if of == traces.Claim {
		mark = `"kind"`
	}
	lose := l.toLose[of] && bytes.Contains(p[:n], []byte(mark))
	if lose {
		l.toLose[of] = false
	}
	l.mu.Unlock()
	if !lose {
		return n, err
	}
	l.lost(of)
	return 0, errors.Join(errCut, w.Close())
}

func (w *wire) Close() error {
	w.link.mu.Lock()
	delete(w.link.wires, w)
	w.link.mu.Unlock()
	return w.Conn.Close()
}
