package main

import (
	"cmp"
	"context"
	"time"
)

// drainLoad has workers empty a backlog. It does so again, on a fresh database each time,
// until the run has lasted long enough.
type drainLoad struct {
	shape
	jobs        int64
	stuckJobs   int64 // of one key, in front of the others
	parkedFirst bool  // they are parked before the clock starts
	processes   int
	concurrency int // over all processes and for every system; 0 gives each its own
	ending      ending
	brief       bool // a third of the time is enough, as filling its backlogs takes longer than draining them
	wholeLife   bool // also count the enqueue's and the prune's cost
}

// drained is what one or more backlogs took.
type drained struct {
	jobs, deadTuples int64
	elapsed          time.Duration
	peakMiB          float64
	spent            usage
}

func (d drained) sample() sample {
	result := rateSample(d.jobs, d.elapsed)
	d.spent.record(result, d.jobs)
	if d.peakMiB > 0 {
		result[peakMemory] = d.peakMiB
	}
	return result
}

func (w drainLoad) measure(ctx context.Context, l *lab, s system) (sample, error) {
	var total drained
	var lives []sample
	enough := l.duration
	if w.brief {
		enough /= 3
	}
	for total.elapsed < enough {
		round, life, err := w.round(ctx, l, s.(jobQueue))
		if err != nil {
			return nil, err
		}
		total.jobs += round.jobs
		total.elapsed += round.elapsed
		total.peakMiB = max(total.peakMiB, round.peakMiB)
		total.spent = total.spent.plus(round.spent)
		total.deadTuples = max(total.deadTuples, round.deadTuples)
		lives = append(lives, life)
	}
	result := total.sample()
	if w.wholeLife {
		result[deadTuples] = float64(total.deadTuples)
		result[lifeWAL] = result[walPerJob] + mean(valuesOf(lives, walPerJob))
	}
	return result, nil
}

// round drains one backlog. It also returns a job's cost outside the drain.
func (w drainLoad) round(ctx context.Context, l *lab, q jobQueue) (d drained, outside sample, err error) {
	db, err := l.fresh(ctx, q, w.shape)
	if err != nil {
		return d, nil, err
	}
	jobs := account{business: w.ending == completesInTx}
	if w.stuckJobs > 0 {
		stuck := w.shape
		stuck.stuck = true
		if jobs.stuck, err = fill(ctx, q, db.url, stuck, l.scaled(w.stuckJobs)); err != nil {
			return d, nil, err
		}
	}
	if w.parkedFirst {
		if err := parkStuckKey(ctx, db.url); err != nil {
			return d, nil, err
		}
	}
	spent, err := l.meter(ctx, func() (err error) {
		jobs.enqueued, err = fill(ctx, q, db.url, w.shape, l.scaled(w.jobs))
		return err
	})
	if err != nil {
		return d, nil, err
	}

	if err := analyzePeer(ctx, q, db); err != nil {
		return d, nil, err
	}
	if d, err = w.work(ctx, l, q, db, jobs, 0); err != nil || !w.wholeLife {
		return d, nil, err
	}

	if d.deadTuples, err = l.deadTuples(ctx, db); err != nil {
		return d, nil, err
	}
	if !isPeer(q) {
		prune, err := l.meter(ctx, func() error { return pruneBraid(ctx, db.url) })
		if err != nil {
			return d, nil, err
		}
		spent = spent.plus(prune)
	}
	outside = sample{}
	spent.record(outside, jobs.enqueued)
	return d, outside, nil
}

// work runs a backlog to its end, or for limit if that is positive, and checks the outcome.
func (w drainLoad) work(ctx context.Context, l *lab, q jobQueue, db database, jobs account, limit time.Duration) (drained, error) {
	processes := max(w.processes, 1)
	spec := l.workerSpec()
	spec.Concurrency = max(cmp.Or(w.concurrency, spec.Concurrency)/processes, 1)
	spec.BindsPeers, spec.Ending = w.concurrency > 0, w.ending
	if w.strict && w.keys < w.jobs {
		spec.OrderedKeys = w.keys
	}
	var done worked
	spent, err := l.timed(ctx, func() error {
		workers, err := startFleet(ctx, q, db.url, spec, processes)
		if err != nil {
			return err
		}
		if err := workers.await(ctx, jobs.enqueued, limit); err != nil {
			return err
		}
		done, err = workers.stop()
		return err
	})
	if err != nil {
		return drained{}, err
	}
	jobs.ran = done.progress
	jobs.partial = done.Handled < jobs.enqueued && limit > 0
	return drained{jobs: done.Handled, elapsed: done.elapsed, peakMiB: done.peakMiB, spent: spent}, jobs.verify(ctx, q, db.url)
}

// workOff runs the jobs that a run has left, untimed, and checks that each ran once.
func workOff(ctx context.Context, l *lab, q jobQueue, db database, jobs account) error {
	if err := analyzePeer(ctx, q, db); err != nil {
		return err
	}
	workers, err := startFleet(ctx, q, db.url, workerSpec{Concurrency: l.concurrency}, 1)
	if err != nil {
		return err
	}
	if err := workers.await(ctx, jobs.enqueued, 0); err != nil {
		return err
	}
	done, err := workers.stop()
	if err != nil {
		return err
	}
	jobs.ran = done.progress
	return jobs.verify(ctx, q, db.url)
}
