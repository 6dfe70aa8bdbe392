package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braid/braid/impl"
)

// inspectLoad times an operator's questions, one after another, on a queue with a backlog.
type inspectLoad struct{ jobs int64 }

func (w inspectLoad) measure(ctx context.Context, l *lab, _ system) (sample, error) {
	b, err := l.backlog(ctx, w.jobs)
	if err != nil {
		return nil, err
	}
	result := sample{}
	return result, withBraid(ctx, b.url, func(client *impl.Client) error {
		// The last job has the most entries ahead of it.
		last, err := client.Enqueue(ctx, braidJob(shape{}.task(0)))
		if err != nil {
			return err
		}
		b.waiting++
		questions := questionsAbout(client, last[0].ID)
		took := map[metric][]float64{}
		began := time.Now()
		for time.Since(began) < l.duration {
			for m, ask := range questions {
				asked := time.Now()
				if err := ask(ctx); err != nil {
					return fmt.Errorf("%s: %w", m, err)
				}
				took[m] = append(took[m], milliseconds(time.Since(asked)))
			}
		}
		result[seconds] = time.Since(began).Seconds()
		for m, times := range took {
			result[m] = quantile(times, 0.5)
		}
		return nil
	})
}

func questionsAbout(client *impl.Client, job int64) map[metric]func(context.Context) error {
	const pageSize = 50
	return map[metric]func(context.Context) error{
		overviewMS: func(ctx context.Context) error {
			overview, err := client.Overview(ctx)
			if err == nil && len(overview.Queues) == 0 {
				return errors.New("the queue is missing")
			}
			return err
		},
		jobPageMS: func(ctx context.Context) error {
			page, err := client.Jobs(ctx, impl.JobFilter{Queue: queue, Limit: pageSize})
			if err == nil && len(page.Jobs) != pageSize {
				return fmt.Errorf("the page has %d jobs, not %d", len(page.Jobs), pageSize)
			}
			return err
		},
		whyMS: func(ctx context.Context) error {
			_, err := client.Why(ctx, job)
			return err
		},
	}
}
