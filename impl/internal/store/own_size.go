package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// A worker opens another connection when one call has waited for longWait,
	// or when it has jobs and its claims and outcomes have waited for maxContention within a second.
	longWait      = 250 * time.Millisecond
	maxContention = 10 * time.Millisecond
	// steadyReports within a second earn a second connection at once, so that no claim waits behind a report or upkeep.
	steadyReports = 4
	// unneededAfter is how long a connection, other than the oldest, stays open with no claim or outcome.
	unneededAfter = 2 * time.Second
	// refusalPause is how long a worker makes do after the server has refused it a connection.
	refusalPause = 5 * time.Second
	resizeEvery  = 100 * time.Millisecond
	// The server frees a place a moment after its client has left, so an urgent login is tried a few times.
	urgentLogins, loginPause = 4, 50 * time.Millisecond
)

func (o *Own) keepSize(ctx context.Context) {
	tick := time.NewTicker(resizeEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-o.resize:
		}
		if grow, urgent := o.review(); grow {
			o.grow(ctx, urgent)
		}
	}
}

// review closes what is not needed, and says whether to open another.
func (o *Own) review() (grow, urgent bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	o.dropUnneededSince(now.Add(-unneededAfter))
	o.serve()
	if urgent = o.isUrgent(now); urgent && !o.mayGrow(now) && o.stopListening() {
		o.growAfter = now
	}
	o.growing = o.wantsMore(now)
	return o.growing, urgent
}

func (o *Own) grow(ctx context.Context, urgent bool) {
	pool, err := connectOne(ctx, o.config)
	for try := 1; urgent && try < urgentLogins && sqlState(err) == codeTooManyConnections; try++ {
		o.makeRoom()
		time.Sleep(loginPause)
		pool, err = connectOne(ctx, o.config)
	}
	o.mu.Lock()
	makesDo := err != nil && len(o.open) > 0
	switch {
	case err == nil:
		o.open = append(o.open, &ownConn{pool: pool, neededAt: time.Now()})
	case makesDo:
		o.growAfter = time.Now().Add(refusalPause)
	default:
		for _, w := range o.waiting {
			w.err = err
			close(w.served)
		}
		o.waiting = nil
	}
	o.serve()
	o.growing, o.contention, o.reports = false, 0, 0
	o.mu.Unlock()
	if makesDo && sqlState(err) == codeTooManyConnections {
		o.onRefusal(err)
	}
}

// makeRoom gives up the listener's connection, or else an idle one of the handlers' pool.
func (o *Own) makeRoom() {
	o.mu.Lock()
	listened := o.stopListening()
	o.mu.Unlock()
	if !listened {
		closeOneIdle(o.origin.pool)
	}
}

func closeOneIdle(pool *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for i, conn := range pool.AcquireAllIdle(ctx) {
		if i == 0 {
			_ = conn.Conn().Close(ctx) // the pool then discards it
		}
		conn.Release()
	}
}

// NoticeRefusal shrinks the worker if a handler failed because the server had no room for its connection.
func (o *Own) NoticeRefusal(err error) {
	if sqlState(err) != codeTooManyConnections {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	o.dropUnneededSince(now)
	o.stopListening()
	o.growAfter = now.Add(refusalPause)
}

// RoomToListen returns nil if no connection can be spared for listening. Otherwise the context ends when it is
// wanted back, and the caller then closes it and calls leave.
func (o *Own) RoomToListen(ctx context.Context) (room context.Context, leave func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.open) == 0 || len(o.open) >= o.most || o.growing || time.Now().Before(o.listenAfter) {
		return nil, nil
	}
	room, cancel := context.WithCancel(ctx)
	o.evictListener = cancel
	return room, func() {
		cancel()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.evictListener = nil
	}
}

// The caller of each method from here on holds mu.

func (o *Own) stopListening() (listened bool) {
	o.listenAfter = time.Now().Add(refusalPause)
	if o.evictListener != nil {
		o.evictListener()
	}
	return o.evictListener != nil
}

func (o *Own) dropUnneededSince(t time.Time) {
	for i := len(o.open) - 1; i > 0; i-- {
		if c := o.open[i]; c.user == nil && c.neededAt.Before(t) {
			o.drop(c)
		}
	}
}

func (o *Own) countWait(w *waiter, now time.Time) {
	if now.Sub(o.countedFrom) > time.Second {
		o.contention, o.reports, o.countedFrom = 0, 0, now
	}
	if w.purpose == ForOutcomes {
		o.reports++
	}
	if w.purpose != ForUpkeep && now.Sub(o.reportedAt) < time.Second {
		o.contention += now.Sub(w.since)
	}
}

func (o *Own) mayGrow(now time.Time) bool {
	held := len(o.open)
	if o.evictListener != nil {
		held++
	}
	return held < o.most && now.After(o.growAfter)
}

func (o *Own) wantsMore(now time.Time) bool {
	if len(o.open) == 1 && o.reports >= steadyReports && o.mayGrow(now) {
		return true
	}
	if len(o.waiting) == 0 {
		return false
	}
	return len(o.open) == 0 || o.mayGrow(now) && (o.contention > maxContention || now.Sub(o.waiting[0].since) > longWait)
}

// isUrgent reports whether outcomes cannot be stored as things are.
func (o *Own) isUrgent(now time.Time) bool {
	return slices.ContainsFunc(o.waiting, func(w *waiter) bool {
		return len(o.open) == 0 || w.purpose == ForOutcomes && now.Sub(w.since) > longWait
	})
}
