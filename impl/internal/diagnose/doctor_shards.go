package diagnose

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/store"
)

const (
	// unservedAfter is how long a job may be ready in a queue with no worker, as during a deploy.
	unservedAfter = time.Minute
	// A lane is hot if it has hotFactor times the mean load of the queue's other shards, and
	// either hotLag entries waiting or hotArrivals during the watch.
	hotFactor   = 4
	hotLag      = 1000
	hotArrivals = 200
)

func (d *doctor) checkQueues(ctx context.Context) error {
	earlier := map[string]store.QueueInfo{}
	for _, q := range d.first.Queues {
		earlier[q.Name] = q
	}
	for _, q := range d.second.Queues {
		was := earlier[q.Name]
		d.checkServed(was, q)
		if err := d.checkBalance(ctx, was, q); err != nil {
			return err
		}
	}
	return nil
}

// laneBefore returns what a lane was at the first look.
func laneBefore(was store.QueueInfo, l store.Lane) store.Lane {
	if i := slices.IndexFunc(was.Lanes, func(w store.Lane) bool { return w.Priority == l.Priority && w.Shard == l.Shard }); i >= 0 {
		return was.Lanes[i]
	}
	return store.Lane{NextSeq: 1, ClaimSeq: 1}
}

func (d *doctor) checkServed(was, q store.QueueInfo) {
	if q.Settings.Paused {
		return
	}
	var (
		oldest  time.Duration
		byShard [job.MaxWidth]store.Lane
		claimed bool
	)
	for _, l := range q.Lanes {
		oldest = max(oldest, l.OldestAge)
		byShard[l.Shard].Lag += l.Lag
		byShard[l.Shard].OldestAge = max(byShard[l.Shard].OldestAge, l.OldestAge)
		claimed = claimed || l.ClaimSeq > laneBefore(was, l).ClaimSeq
	}
	for _, shard := range q.StarvedShards {
		d.report(Finding{
			Cause: "starved_shard", Queue: q.Name,
			Text: fmt.Sprintf("Shard %d of queue %q is starved: its lag is %d and its oldest job has waited %s, while younger jobs of other lanes were claimed.",
				shard, q.Name, byShard[shard].Lag, roughly(byShard[shard].OldestAge)),
			Remedy: "Look for a transaction that holds its lane among these findings. A change of width also holds a shard, until the older jobs are claimed.",
		})
	}
	if q.Workers == 0 && !claimed && oldest > unservedAfter {
		d.report(Finding{
			Cause: "no_worker", Queue: q.Name,
			Text:   fmt.Sprintf("No live worker claims from queue %q, whose oldest job has waited %s.", q.Name, roughly(oldest)),
			Remedy: fmt.Sprintf("Start one, or if the wait is meant, say so: `braid queue pause %s`.", shellWord(q.Name)),
		})
	}
}

// checkBalance finds the lanes that keys overload. Jobs with no key go to one shard a call, so their skew means nothing.
func (d *doctor) checkBalance(ctx context.Context, was, q store.QueueInfo) error {
	if q.Settings.ByKey() { // its claims take from all shards as one
		return nil
	}
	width := int64(q.Settings.Width)
	arrivals := func(l store.Lane) int64 { return l.NextSeq - laneBefore(was, l).NextSeq }
	var lags, arrived [job.LowestPriority + 1]int64
	for _, l := range q.Lanes {
		lags[l.Priority] += l.Lag
		arrived[l.Priority] += arrivals(l)
	}
	skewed := func(own, all, least int64) bool { return own >= least && own*(width-1) > hotFactor*(all-own) }
	for _, l := range q.Lanes {
		var (
			load  string
			byLag bool
		)
		switch {
		case skewed(arrivals(l), arrived[l.Priority], hotArrivals):
			load = fmt.Sprintf("%d%% of the new jobs", 100*arrivals(l)/max(arrived[l.Priority], 1))
		case skewed(l.Lag, lags[l.Priority], hotLag):
			load, byLag = fmt.Sprintf("%d%% of the lag", 100*l.Lag/lags[l.Priority]), true
		default:
			continue
		}
		sample, err := d.store.SampleKeys(ctx, q.Name, l, width)
		if err != nil {
			return err
		}
		// Lag also piles up on a shard that is starved, or whose turn at a bulk load comes last. There no key stands out.
		if 2*sample.Keyed <= sample.Jobs || byLag && 5*sample.TopJobs < sample.Jobs {
			continue
		}
		remedy := "Several busy keys share the shard. Another width would spread them differently."
		if 2*sample.TopJobs > sample.Jobs {
			remedy = "No width can split one key. Use a finer key, or give this one a queue of its own."
		}
		d.report(Finding{
			Cause: "hot_shard", Queue: q.Name, Remedy: remedy,
			Text: fmt.Sprintf("Shard %d of queue %q is hot: as one of %d it has %s at priority %d. Key %q has %d%% of its newest jobs.",
				l.Shard, q.Name, width, load, l.Priority, sample.TopKey, 100*sample.TopJobs/sample.Jobs),
		})
	}
	return nil
}
