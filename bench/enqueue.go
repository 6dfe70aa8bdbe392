package main

import (
	"context"
	"time"
)

// enqueueLoad has producers fill one queue, with no workers.
type enqueueLoad struct {
	shape
	how    via
	batch  int64
	each   int64 // the least that each producer sends
	worked bool  // afterwards the jobs are run, to check them
	brief  bool  // a third of the time is enough, as running its jobs takes longer than enqueuing them
	alone  bool  // one producer, not 16
}

func (w enqueueLoad) measure(ctx context.Context, l *lab, s system) (sample, error) {
	db, err := l.fresh(ctx, s, w.shape)
	if err != nil {
		return nil, err
	}
	length := l.duration
	if w.brief {
		length /= 3
	}
	senders := producers
	if w.alone {
		senders = 1
	}
	feed, err := openFeed(ctx, s, db.url, w.shape)
	if err != nil {
		return nil, err
	}
	defer feed.close()
	// Untimed calls reach each shard, one at a time because Awa's first producers can
	// collide, and then open the connections and prepare the statements.
	for range w.width {
		if err := feed.send(ctx, viaPool, 1); err != nil {
			return nil, err
		}
	}
	if err := feed.pour(ctx, senders, w.how, w.batch, lasting(l.duration/25, w.batch)); err != nil {
		return nil, err
	}
	warm := feed.sent.Load()

	var elapsed time.Duration
	spent, err := l.timed(ctx, func() error {
		began := time.Now()
		defer func() { elapsed = time.Since(began) }()
		return feed.pour(ctx, senders, w.how, w.batch, lasting(length, max(l.scaled(w.each), w.batch)))
	})
	if err != nil {
		return nil, err
	}
	jobs := feed.sent.Load() - warm
	result := rateSample(jobs, elapsed)
	spent.record(result, jobs)
	sent := account{enqueued: feed.sent.Load(), business: w.how == viaBusiness}
	if q, ok := s.(jobQueue); ok && w.worked {
		return result, workOff(ctx, l, q, db, sent)
	}
	sent.partial = true
	return result, sent.verify(ctx, s, db.url)
}
