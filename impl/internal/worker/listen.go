package worker

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl/internal/job"
)

// listenPing is how long the listener stays silent before it checks that its connection lives.
const listenPing = 10 * time.Second

// listen turns notifications into wake-ups and cancellations. Polls and heartbeats do the same, only later.
func (w *worker) listen(ctx context.Context) {
	calls := w.retrier("listen for notifications")
	for pause := time.Duration(0); sleep(ctx, pause, nil); pause = firstPause {
		room, leave := w.own.RoomToListen(ctx)
		if room == nil {
			continue
		}
		pooler := w.listenOnce(room, calls)
		leave()
		if pooler {
			w.logger.InfoContext(ctx, "braid: connected through a pooler, so polling instead of listening")
			return
		}
	}
}

// listenOnce returns when ctx ends or its connection fails, or at once behind a pooler.
func (w *worker) listenOnce(ctx context.Context, calls *retrier) (pooler bool) {
	var conn *pgx.Conn
	ok := calls.do(ctx, ctx, func(ctx context.Context) (err error) {
		conn, err = w.own.Subscribe(ctx)
		return err
	})
	if conn == nil {
		return ok
	}
	w.listening.Store(true)
	defer w.listening.Store(false)
	w.pollNow.send()
	w.receive(ctx, conn)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = conn.Close(closing) // it is broken or finished with
	return false
}

// receive returns when ctx ends or the connection fails.
func (w *worker) receive(ctx context.Context, conn *pgx.Conn) {
	for ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, listenPing)
		notification, err := conn.WaitForNotification(waiting)
		cancel()
		if err != nil {
			pinging, cancel := context.WithTimeout(ctx, firstPatience)
			err = conn.Ping(pinging)
			cancel()
			if err != nil {
				return
			}
		} else if notification != nil {
			w.notified(notification.Payload)
		}
	}
}

// notified acts on "q" and a queue's name, or "c" and the id of a job that was cancelled.
func (w *worker) notified(payload string) {
	if queue, ok := strings.CutPrefix(payload, "q"); ok {
		if q := w.loopFor(queue); q != nil {
			q.wake.send()
		}
	}
	if text, ok := strings.CutPrefix(payload, "c"); ok {
		id, _ := strconv.ParseInt(text, 10, 64) // no job has id 0
		w.active.each(func(a *attempt) {
			if a.job.ID == id {
				a.cancel(job.ErrLeaseLost)
			}
		})
	}
}
