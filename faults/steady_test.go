//go:build faults

package faults

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/impl"
)

var (
	steadyMinutes = flag.Int("steady.minutes", 0, "run TestSteadyLoad for this many periods")
	steadyPeriod  = flag.Duration("steady.period", time.Minute, "the length of a period")
	steadyHold    = flag.String("steady.hold", "snapshot,nothing", "what stays open throughout, each on a server of its own: nothing, snapshot, or backup (a snapshot that has read the ring, so that no slot can be pruned)")
)

var holds = map[string]string{
	"nothing":  "SELECT",
	"snapshot": "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM public.orders",
	"backup":   "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM braid.jobs",
}

// A steadySite is a server under a saturating load, with one session held open.
type steadySite struct {
	*site
	hold   string
	holder *pgx.Conn
	ran    atomic.Int64
	rates  []float64
}

// TestSteadyLoad is a benchmark: it reports, and passes no verdict on speed. The holds run
// at the same time, so that a machine whose speed drifts slows them alike.
func TestSteadyLoad(t *testing.T) {
	if *steadyMinutes == 0 {
		t.Skip("a long run for a quiet machine: give -steady.minutes")
	}
	var sites []*steadySite
	for hold := range strings.SplitSeq(*steadyHold, ",") {
		if holds[hold] == "" {
			t.Fatalf("-steady.hold has %q; each must be nothing, snapshot or backup", hold)
		}
		sites = append(sites, &steadySite{site: newSite(t, nil), hold: hold})
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range sites {
		client, _ := s.client()
		must(t, client.SetShards(t.Context(), "steady", 4))
		s.holder = session(t, s.url(s.server.Addr()))
		_, err := s.holder.Exec(t.Context(), holds[s.hold])
		must(t, err)
		saturate(ctx, group, client, &s.ran)
	}

	fmt.Printf("%6s %9s %9s %10s %11s %10s %8s\n", "period", "holding", "jobs/s", "tables MiB", "catalog MiB", "goroutines", "heap MiB")
	for period := 1; period <= *steadyMinutes; period++ {
		if !measurePeriod(ctx, sites) {
			t.Fatal(group.Wait())
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		for _, s := range sites {
			fmt.Printf("%6d %9s %9.0f %10.1f %11.1f %10d %8.1f\n", period, s.hold, s.rates[period-1],
				s.mebibytes("braid"), s.mebibytes("pg_catalog"), runtime.NumGoroutine(), float64(memory.HeapAlloc)/(1<<20))
		}
	}
	stop()
	must(t, group.Wait())
	for _, s := range sites {
		must(t, s.holder.Ping(t.Context()))
		fmt.Printf("holding %s, last period / first period: %.2f\n", s.hold, s.rates[len(s.rates)-1]/s.rates[0])
	}
}

// measurePeriod adds a rate to each site, and reports whether the load still runs.
func measurePeriod(ctx context.Context, sites []*steadySite) bool {
	started := time.Now()
	for _, s := range sites {
		s.ran.Store(0)
	}
	running := rest(ctx, *steadyPeriod)
	for _, s := range sites {
		s.rates = append(s.rates, float64(s.ran.Load())/time.Since(started).Seconds())
	}
	return running
}

func (s *steadySite) mebibytes(schema string) float64 {
	return value[float64](s.site, `SELECT sum(pg_total_relation_size(oid)) / 1048576.0 FROM pg_class
		WHERE relkind = 'r' AND relnamespace = $1::text::regnamespace`, schema)
}

// saturate enqueues as fast as jobs are run, so that a slower engine shows as a lower rate.
func saturate(ctx context.Context, group *errgroup.Group, client *impl.Client, ran *atomic.Int64) {
	const producers, batch, inFlight = 4, 100, 5000
	steady, room := kind("steady"), semaphore.NewWeighted(inFlight)
	for range producers {
		group.Go(func() error {
			jobs := make([]impl.NewJob, batch)
			for number := int64(0); room.Acquire(ctx, batch) == nil; {
				for i := range jobs {
					number++
					jobs[i] = steady.New(number)
				}
				if _, err := client.Enqueue(ctx, jobs...); err != nil && ctx.Err() == nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		return client.Work(ctx, impl.WorkConfig{Concurrency: 500}, steady.Handle(func(_ context.Context, job *impl.Job[int64]) error {
			if job.Attempt == 1 {
				ran.Add(1)
				room.Release(1)
			}
			return nil
		}))
	})
}
