package main

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// longRun outlasts three prunes at the default retention.
const longRun = 130 * time.Second

// keepUpLoad has 16 producers commit business transactions as fast as they can, beside a
// worker. It counts the jobs worked meanwhile, so a worker that falls behind lowers the figure.
type keepUpLoad struct {
	shape
	length time.Duration // if it is not the usual one
}

func (w keepUpLoad) measure(ctx context.Context, l *lab, s system) (sample, error) {
	length := l.duration
	if w.length > 0 {
		length = time.Duration(l.scaled(int64(w.length)))
	}
	p, err := openPipeline(ctx, l, s, w.shape, l.everydayWorker())
	if err != nil {
		return nil, err
	}
	defer p.close()
	if err := p.pour(ctx, producers, viaBusiness, 1, lasting(l.duration/10, 1)); err != nil {
		return nil, err
	}
	if err := p.workers.await(ctx, p.sent.Load(), 0); err != nil {
		return nil, err
	}

	var result sample
	var jobs int64
	var ring ringWatch
	watchesRing := w.length > 0 && !isPeer(s)
	spent, err := l.timed(ctx, func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return p.pour(ctx, producers, viaBusiness, 1, lasting(length, 1)) })
		group.Go(func() (err error) {
			result, jobs, err = p.watch(ctx, length)
			return err
		})
		if watchesRing {
			group.Go(func() error { return ring.follow(ctx, p.db.url, length) })
		}
		return group.Wait()
	})
	if err != nil {
		return nil, err
	}
	spent.record(result, max(jobs, 1))
	if watchesRing {
		result[prunes] = float64(ring.prunes)
	}
	done, err := p.finish(ctx)
	if err != nil {
		return nil, err
	}
	return result, p.verify(ctx, viaBusiness, done)
}

// watch follows the workers for d, a second at a time.
func (p *pipeline) watch(ctx context.Context, d time.Duration) (result sample, jobs int64, err error) {
	windows := max(int(d.Seconds()), 1)
	began, first := time.Now(), p.workers.handled.Load()
	from, before := began, first
	var rates []float64
	var mostWaiting int64
	for i := range windows {
		if err := sleep(ctx, time.Until(began.Add(d*time.Duration(i+1)/time.Duration(windows)))); err != nil {
			return nil, 0, err
		}
		now, handled := time.Now(), p.workers.handled.Load()
		rates = append(rates, float64(handled-before)/now.Sub(from).Seconds())
		mostWaiting = max(mostWaiting, p.sent.Load()-handled)
		from, before = now, handled
	}
	result = rateSample(before-first, from.Sub(began))
	result[worstRate], result[leftBehind] = slices.Min(rates), float64(mostWaiting)
	return result, before - first, nil
}
