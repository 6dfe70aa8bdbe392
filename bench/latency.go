package main

import (
	"context"
	"time"
)

// latencyLoad sends 50 jobs a second to a worker process that is otherwise idle.
type latencyLoad struct {
	shape
	how      via
	everyday bool // the default concurrency, and only as long as a median needs
}

func (w latencyLoad) measure(ctx context.Context, l *lab, s system) (sample, error) {
	const (
		gap    = 20 * time.Millisecond
		warmUp = 20
	)
	spec := l.workerSpec()
	// Twice the usual length gives the 99th percentile three jobs to stand on.
	length := 2 * l.duration
	if w.everyday {
		spec, length = l.everydayWorker(), l.duration
	}
	spec.Timed, spec.Queues, w.urgent = true, w.queues, true
	p, err := openPipeline(ctx, l, s, w.shape, spec)
	if err != nil {
		return nil, err
	}
	defer p.close()

	jobs := warmUp + 1 + int64(length/gap)
	called, committed := make([]int64, jobs), make([]int64, jobs)
	due := time.Now()
	for n := range jobs {
		// Gaps of 15 to 25 ms keep arrivals from falling in step with a poll.
		due = due.Add(gap*3/4 + time.Duration(mix(n)%uint64(gap/2)))
		if err := sleep(ctx, time.Until(due)); err != nil {
			return nil, err
		}
		called[n] = time.Now().UnixNano()
		if err := p.send(ctx, w.how, 1); err != nil {
			return nil, err
		}
		committed[n] = time.Now().UnixNano()
	}
	done, err := p.finish(ctx)
	if err != nil {
		return nil, err
	}
	var fromCall, fromCommit []float64
	for n := int64(warmUp); n < jobs; n++ {
		fromCall = append(fromCall, milliseconds(time.Duration(done.RanAt[n]-called[n])))
		// A handler can start before the producer has heard of its commit.
		fromCommit = append(fromCommit, milliseconds(time.Duration(max(done.RanAt[n]-committed[n], 0))))
	}
	return sample{
		seconds:   done.elapsed.Seconds(),
		commitP50: quantile(fromCommit, 0.5),
		commitP99: quantile(fromCommit, 0.99),
		callP50:   quantile(fromCall, 0.5),
		callP99:   quantile(fromCall, 0.99),
	}, p.verify(ctx, w.how, done)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
