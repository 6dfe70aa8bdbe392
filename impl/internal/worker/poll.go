package worker

import (
	"context"
	"maps"
	"slices"
)

// fewQueues is how many queues are cheaper to claim from than to ask about.
const fewQueues = 2

// keepPolling finds the jobs that no notification announced, with one question for all the idle queues.
func (w *worker) keepPolling(ctx context.Context) {
	calls := w.retrier("look for work")
	queues := slices.Collect(maps.Values(w.queues))
	for turn := 0; sleep(ctx, w.config.PollInterval, w.pollNow); turn++ {
		if len(queues) <= fewQueues {
			for _, q := range queues {
				q.polled.send()
			}
			continue
		}
		// Only a claim notices a server that has become read-only.
		queues[turn%len(queues)].polled.send()
		calls.finish(ctx, func(ctx context.Context) error {
			names, err := w.store.QueuesWithWork(ctx)
			for _, name := range names {
				if q := w.queues[name]; q != nil {
					q.polled.send()
				}
			}
			return err
		})
	}
}
