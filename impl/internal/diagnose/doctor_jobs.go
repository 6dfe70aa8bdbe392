package diagnose

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/braid/braid/impl/internal/store"
)

// queueBatch is how many queues one hold of the gate examines.
const queueBatch = 10

// checkJobs finds the jobs that get nowhere in a queue that moves.
func (d *doctor) checkJobs(ctx context.Context) error {
	var queues []string
	for _, q := range slices.Concat(d.first.Queues, d.second.Queues) {
		if hasJobs(q) {
			queues = append(queues, q.Name)
		}
	}
	slices.Sort(queues)
	for batch := range slices.Chunk(slices.Compact(queues), queueBatch) {
		for _, check := range []func(context.Context, []string) error{d.checkKinds, d.checkKeys, d.checkFailures, d.checkDurations} {
			if err := check(ctx, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func hasJobs(q store.QueueInfo) bool {
	for _, n := range q.Counts {
		if n > 0 {
			return true
		}
	}
	return false
}

func (d *doctor) checkKinds(ctx context.Context, queues []string) error {
	kinds, err := d.store.UnhandledKinds(ctx, queues)
	for _, k := range kinds {
		d.report(Finding{
			Cause: "no_handler", Queue: k.Queue, Job: k.Job,
			Text: fmt.Sprintf("No live worker of queue %q has a handler for kind %q, so its jobs, such as job %d, never run.", k.Queue, k.Kind, k.Job),
			Remedy: fmt.Sprintf("Deploy a worker that handles the kind, or if it is a mistake, cancel its jobs: `braid job cancel %d`.",
				k.Job),
		})
	}
	return err
}

func (d *doctor) checkKeys(ctx context.Context, queues []string) error {
	stuck, err := d.store.StuckKeys(ctx, queues)
	for _, k := range stuck {
		text := fmt.Sprintf("The jobs of key %q in queue %q are stuck behind job %d, which is dead and keeps the key. It died with %s.",
			k.Key, k.Queue, k.Job, firstLine(k.Error))
		if k.Keys > 1 {
			text += fmt.Sprintf(" At least %s stuck in the same way.", plural(k.Keys-1, "other key is", "other keys are"))
		}
		d.report(Finding{Cause: "key_stuck", Queue: k.Queue, Job: k.Job, Text: text, Remedy: redriveOrDiscard(k.Job)})
	}
	return err
}

func (d *doctor) checkFailures(ctx context.Context, queues []string) error {
	failing, err := d.store.FailingQueues(ctx, queues)
	for _, q := range failing {
		d.report(Finding{
			Cause: "queue_failing", Queue: q.Queue, Job: q.Job,
			Text: fmt.Sprintf("Each of the last %d attempts in queue %q has failed, that of job %d with %s.", q.Attempts, q.Queue, q.Job, firstLine(q.Error)),
			Remedy: fmt.Sprintf("Remove the cause of the error. Meanwhile `braid queue pause %s` keeps its jobs from using up their attempts.",
				shellWord(q.Queue)),
		})
	}
	return err
}

func (d *doctor) checkDurations(ctx context.Context, queues []string) error {
	long, err := d.store.LongAttempts(ctx, queues)
	for _, a := range long {
		text := fmt.Sprintf("Job %d of queue %q has been running on %s for %s, though kind %q usually takes %s at most.",
			a.Job, a.Queue, workerName(a.Worker), roughly(time.Duration(a.RunningNS)), a.Kind, roughly(time.Duration(a.UsualNS)))
		if a.Attempts > 1 {
			text += fmt.Sprintf(" At least %s also far over.", plural(a.Attempts-1, "other job is", "other jobs are"))
		}
		d.report(Finding{
			Cause: "long_attempt", Queue: a.Queue, Job: a.Job, Text: text,
			Remedy: fmt.Sprintf("If it hangs, restart its worker or give it up: `braid job cancel %d`. A timeout on the kind ends such attempts by itself.", a.Job),
		})
	}
	return err
}
