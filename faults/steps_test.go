//go:build faults

package faults

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/braid/braid/impl"
)

// The tests that need one exact interleaving take these steps by hand, with no load.

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func enqueue(t *testing.T, client *impl.Client, queue string, numbers ...int64) {
	t.Helper()
	var jobs []impl.NewJob
	for _, number := range numbers {
		jobs = append(jobs, kind(queue).New(number))
	}
	_, err := client.Enqueue(bounded(t), jobs...)
	must(t, err)
}

// keyed makes a job that shares its key with all others.
func keyed(queue string, number int64) impl.NewJob {
	job := kind(queue).New(number)
	job.Key = "account"
	return job
}

func claim(t *testing.T, client *impl.Client, queue string, most int) []*impl.RawJob {
	t.Helper()
	jobs, err := client.Claim(bounded(t), queue, impl.ClaimOptions{Max: most, Lease: 10 * patience})
	must(t, err)
	return jobs
}

// workOff completes all that the queue has, and returns the jobs' numbers in claim order.
func workOff(t *testing.T, client *impl.Client, queue string) (numbers []int64) {
	t.Helper()
	for {
		jobs := claim(t, client, queue, 1000)
		if len(jobs) == 0 {
			return numbers
		}
		for _, job := range jobs {
			number, err := strconv.ParseInt(string(job.Args), 10, 64)
			must(t, err)
			numbers = append(numbers, number)
		}
		must(t, client.Complete(bounded(t), leases(jobs)...))
	}
}

// expect works a queue off, and wants just these jobs, in this order.
func expect(t *testing.T, client *impl.Client, queue string, numbers ...int64) {
	t.Helper()
	if got := workOff(t, client, queue); !slices.Equal(got, numbers) {
		t.Errorf("queue %q gave jobs %v, want %v", queue, got, numbers)
	}
}

// churn passes a job through the ring before each step of maintenance, and counts the prunes.
func churn(t *testing.T, client *impl.Client, steps int) (pruned int) {
	t.Helper()
	for range steps {
		enqueue(t, client, "churn", 0)
		workOff(t, client, "churn")
		done, err := client.Maintain(bounded(t))
		must(t, err)
		pruned += done.Pruned
	}
	return pruned
}

// wantFindings wants just these causes from the doctor.
func wantFindings(t *testing.T, client *impl.Client, causes ...string) {
	t.Helper()
	findings, err := client.Doctor(t.Context())
	must(t, err)
	if !slices.EqualFunc(findings, causes, func(f impl.Finding, cause string) bool { return f.Cause == cause }) {
		t.Errorf("the doctor found %+v, want %q", findings, causes)
	}
}
