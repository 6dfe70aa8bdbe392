package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// besideLoad times one producer's business transactions while a single SQL statement loads
// many jobs into the same queue, and then for as long again without it.
type besideLoad struct {
	shape
	jobs int64
}

func (w besideLoad) measure(ctx context.Context, l *lab, s system) (sample, error) {
	db, err := l.fresh(ctx, s, w.shape)
	if err != nil {
		return nil, err
	}
	f, err := openFeed(ctx, s, db.url, w.shape)
	if err != nil {
		return nil, err
	}
	defer f.close()
	if _, err := slowestDuring(ctx, f, func() error { return sleep(ctx, l.duration/10) }); err != nil {
		return nil, err
	}

	jobs := l.scaled(w.jobs)
	var beside, took time.Duration
	_, err = l.timed(ctx, func() (err error) {
		first, began := f.sent.Add(jobs)-jobs, time.Now()
		beside, err = slowestDuring(ctx, f, func() error {
			return execute(ctx, db.url, `SELECT count(braid.enqueue($1, $2, json_build_object('n', n, 'pad', repeat('x', $3))))
				FROM generate_series($4::bigint, $5::bigint) n`, queue, kinds[0], w.pad(), first, first+jobs-1)
		})
		took = time.Since(began)
		return err
	})
	if err != nil {
		return nil, err
	}
	alone, err := slowestDuring(ctx, f, func() error { return sleep(ctx, took) })
	if err != nil {
		return nil, err
	}
	result := sample{worstBeside: milliseconds(beside), worstAlone: milliseconds(alone), loadSeconds: took.Seconds()}
	return result, workOff(ctx, l, s.(jobQueue), db, account{enqueued: f.sent.Load()})
}

// slowestDuring commits business transactions, 2 ms apart, until other returns.
func slowestDuring(ctx context.Context, f *feed, other func() error) (slowest time.Duration, err error) {
	const pause = 2 * time.Millisecond
	ended := make(chan struct{})
	var group errgroup.Group
	group.Go(func() error {
		defer close(ended)
		return other()
	})
	group.Go(func() error {
		for {
			began := time.Now()
			if err := f.send(ctx, viaBusiness, 1); err != nil {
				return err
			}
			slowest = max(slowest, time.Since(began))
			select {
			case <-ended:
				return nil
			case <-time.After(pause):
			}
		}
	})
	err = group.Wait()
	return slowest, err
}
