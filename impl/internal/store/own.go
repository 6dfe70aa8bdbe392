package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Purpose is what a worker wants a connection for.
type Purpose int

const (
	ForUpkeep Purpose = iota
	ForClaims
	// ForOutcomes, which covers heartbeats, comes before the others.
	ForOutcomes
)

// Own is a worker's own connections. A call waits for one that is open, never for a login,
// so a server that refuses more only slows the worker down. own_size.go decides how many there are.
type Own struct {
	origin     *Store
	config     *pgxpool.Config // of a pool of one
	most       int             // with the listener's
	onRefusal  func(error)
	resize     chan struct{}
	stop       context.CancelFunc
	background sync.WaitGroup

	mu                     sync.Mutex
	open                   []*ownConn // the oldest first
	waiting                []*waiter  // likewise
	growing                bool
	evictListener          context.CancelFunc
	growAfter, listenAfter time.Time
	reportedAt             time.Time
	contention             time.Duration // how long claims and outcomes have waited since countedFrom
	reports                int           // likewise
	countedFrom            time.Time
}

// ownConn is a pool of one, so that the hooks and the lifetime of the user's pool apply to it.
type ownConn struct {
	pool     *pgxpool.Pool
	user     *waiter
	neededAt time.Time
}

type waiter struct {
	purpose Purpose
	since   time.Time
	served  chan struct{}
	conn    *ownConn
	err     error
}

// OpenOwn returns connections that are configured like the store's pool, and must be closed.
// onRefusal hears that the server has no room for another.
func (s *Store) OpenOwn(ctx context.Context, most int, onRefusal func(error)) (*Own, error) {
	if s.pool == nil {
		return nil, errNoPool
	}
	o := &Own{origin: s, config: configOfOne(s.pool), most: most, onRefusal: onRefusal, resize: make(chan struct{}, 1)}
	ctx, o.stop = context.WithCancel(context.WithoutCancel(ctx))
	o.background.Go(func() { o.keepSize(ctx) })
	return o, nil
}

// Store returns a twin of the origin whose calls use these connections.
func (o *Own) Store(purpose Purpose) *Store {
	return &Store{schema: o.origin.schema, pool: o.origin.pool, own: o, purpose: purpose}
}

// Close comes after the last call.
func (o *Own) Close() {
	o.stop()
	o.background.Wait()
	o.mu.Lock()
	open := o.open
	o.open = nil
	o.mu.Unlock()
	for _, c := range open {
		c.pool.Close()
	}
}

func (o *Own) reset() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, c := range o.open {
		c.pool.Reset()
	}
}

func (o *Own) acquire(ctx context.Context, purpose Purpose) (*heldConn, error) {
	for {
		c, err := o.await(ctx, purpose)
		if err != nil {
			return nil, err
		}
		conn, err := c.pool.Acquire(ctx) // logs in again if the connection has broken or expired
		if err == nil {
			return &heldConn{conn, func() { o.release(c, conn) }}, nil
		}
		o.giveBack(c, errors.Is(err, context.Canceled))
		if sqlState(err) != codeTooManyConnections {
			return nil, err
		}
	}
}

func (o *Own) release(c *ownConn, conn *pgxpool.Conn) {
	usable := !conn.Conn().IsClosed()
	if !usable {
		conn.Hijack() // or closing its pool would wait up to 15 s for a connection that hangs
	}
	conn.Release()
	o.giveBack(c, usable)
}

func (o *Own) await(ctx context.Context, purpose Purpose) (*ownConn, error) {
	w := &waiter{purpose: purpose, since: time.Now(), served: make(chan struct{})}
	o.mu.Lock()
	if purpose == ForOutcomes {
		o.reportedAt = w.since
	}
	o.waiting = append(o.waiting, w)
	o.serve()
	o.mu.Unlock()
	select {
	case <-w.served:
	case <-ctx.Done():
		o.mu.Lock()
		defer o.mu.Unlock()
		if i := slices.Index(o.waiting, w); i >= 0 {
			o.waiting = slices.Delete(o.waiting, i, i+1)
			return nil, ctx.Err()
		}
	}
	return w.conn, w.err
}

func (o *Own) giveBack(c *ownConn, usable bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.user.purpose != ForUpkeep {
		c.neededAt = time.Now()
	}
	c.user = nil
	if !usable {
		o.drop(c)
	}
	o.serve()
}

// The caller of each method from here on holds mu.

func (o *Own) drop(c *ownConn) {
	o.open = slices.DeleteFunc(o.open, func(other *ownConn) bool { return other == c })
	o.background.Go(c.pool.Close)
}

// serve hands free connections to the calls that wait.
func (o *Own) serve() {
	now := time.Now()
	for len(o.waiting) > 0 {
		i := max(slices.IndexFunc(o.waiting, func(w *waiter) bool { return w.purpose == ForOutcomes }), 0)
		w := o.waiting[i]
		if w.conn = o.pick(w.purpose, now); w.conn == nil {
			break
		}
		o.waiting = slices.Delete(o.waiting, i, i+1)
		w.conn.user = w
		o.countWait(w, now)
		close(w.served)
	}
	if o.wantsMore(now) {
		select {
		case o.resize <- struct{}{}:
		default:
		}
	}
}

// pick leaves the oldest connection to claims, which are slow where their plans are not cached.
// If no more can be opened, it keeps one of several for outcomes.
func (o *Own) pick(purpose Purpose, now time.Time) *ownConn {
	var (
		picked *ownConn
		others int
	)
	for _, c := range o.open {
		switch {
		case c.user != nil && c.user.purpose != ForOutcomes:
			others++
		case c.user == nil && (picked == nil || picked == o.open[0] && purpose != ForClaims):
			picked = c
		}
	}
	if purpose != ForOutcomes && others > 0 && others == len(o.open)-1 && !o.mayGrow(now) {
		return nil
	}
	return picked
}
