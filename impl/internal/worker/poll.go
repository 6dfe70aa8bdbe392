package worker

import (
	"context"
	"math/rand/v2"
)

// fewQueues is how many queues are cheaper to claim from than to ask about.
const fewQueues = 2

// keepPolling finds the jobs that no notification announced, with one question for all the idle queues.
func (w *worker) keepPolling(ctx context.Context) {
	calls := w.retrier("look for work")
	for more := true; more; more = sleep(ctx, w.config.PollInterval, w.pollNow) {
		queues := w.queues.served()
		if len(queues) <= fewQueues && len(w.config.QueuePrefixes) == 0 {
			for _, q := range queues {
				q.polled.send()
			}
			continue
		}
		if len(queues) > 0 { // only a claim notices a server that has become read-only
			queues[rand.N(len(queues))].polled.send()
		}
		calls.finish(ctx, w.poll)
	}
}

func (w *worker) poll(ctx context.Context) error {
	names, err := w.store.QueuesWithWork(ctx)
	for _, name := range names {
		if q := w.loopFor(name); q != nil {
			q.polled.send()
		}
	}
	return err
}
