package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid/braid/impl"
)

const (
	bigTenant, smallTenant = "big", "small"
	handlerTime            = 10 * time.Millisecond

	// tenantSettings are JSON so that the benchmark builds against a commit which lacks them.
	tenantSettings = `{"fair": true, "max_running": 5000, "max_running_per_key": 4}`
	fairSettings   = `{"fair": true}`
)

// A dealing is how a shape's jobs are shared out among its keys.
type dealing int

const (
	inTurn dealing = iota
	atRandom
	together // each key has jobsTogether in a row
)

const jobsTogether = usualBacklog / liveKeys

func (d dealing) keyNumber(n, keys int64) int64 {
	switch d {
	case atRandom:
		return int64(mix(n) % uint64(keys))
	case together:
		return n / jobsTogether % keys
	default:
		return n % keys
	}
}

func tenantGroups() []group {
	plain := shape{width: usualWidth, keys: liveKeys}
	limited := func(d dealing) shape {
		s := plain
		s.settings, s.dealing = tenantSettings, d
		return s
	}
	exact := drain(limited(together))
	exact.brief = true
	return []group{
		{"tenants", "Draining 10,000 keys with limits and fairness", []metric{rate, serverCPU, clientCPU}, slices.Concat(
			on("keyed", "no limit or fairness", drain(plain), "braid", "river"),
			on("fair", "limited and fair, keys in turn", drain(limited(inTurn)), "braid"),
			on("fair-random", "limited and fair, keys at random", drain(limited(atRandom)), "braid"),
			on("fair-together", "limited and fair, each key's jobs together", exact, "braid"),
		)},
		{"small-tenant", "A small tenant behind a million jobs", []metric{worstSmall, commitP50, firstSmall},
			on("small-tenant", "handlers of 10 ms", smallTenantLoad{1_000_000}, "braid")},
	}
}

// applySettings changes the settings that some JSON names.
func applySettings(settings *impl.QueueSettings, text string) error {
	if text == "" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(settings); err != nil {
		return fmt.Errorf("%w: %w", errUnavailable, err)
	}
	return nil
}

// smallTenantLoad puts a small tenant's jobs behind a big one's backlog of unlike jobs, in a fair queue: one before
// any worker has run, and then others while one works.
type smallTenantLoad struct{ backlog int64 }

func (w smallTenantLoad) measure(ctx context.Context, l *lab, s system) (sample, error) {
	const gap = 100 * time.Millisecond
	big := shape{width: usualWidth, settings: fairSettings, allKinds: true, traced: true, onlyKey: bigTenant}
	small := shape{onlyKey: smallTenant}
	q := s.(jobQueue)
	db, err := l.fresh(ctx, q, big)
	if err != nil {
		return nil, err
	}
	backlog, err := fill(ctx, q, db.url, big, l.scaled(w.backlog))
	if err != nil {
		return nil, err
	}
	f, err := openFeed(ctx, q, db.url, small)
	if err != nil {
		return nil, err
	}
	defer f.close()
	f.sent.Store(backlog)
	if err := f.send(ctx, viaPool, 1); err != nil {
		return nil, err
	}

	spec := l.everydayWorker()
	spec.Timed, spec.HandlerTime = true, handlerTime
	since := []int64{time.Now().UnixNano()}
	workers, err := startFleet(ctx, q, db.url, spec, 1)
	if err != nil {
		return nil, err
	}
	for range 1 + l.duration/gap {
		if err := sleep(ctx, gap); err != nil {
			return nil, err
		}
		if err := f.send(ctx, viaPool, 1); err != nil {
			return nil, err
		}
		since = append(since, time.Now().UnixNano())
	}
	if err := workers.await(ctx, f.sent.Load(), l.duration); err != nil {
		return nil, err
	}
	done, err := workers.stop()
	if err != nil {
		return nil, err
	}
	var waits []float64
	for i, at := range since {
		ranAt := cmp.Or(done.RanAt[backlog+int64(i)], done.At) // one that never ran waited to the end
		waits = append(waits, milliseconds(time.Duration(max(ranAt-at, 0))))
	}
	jobs := account{enqueued: f.sent.Load(), ran: done.progress, partial: true}
	return sample{
		seconds: done.elapsed.Seconds(), firstSmall: waits[0], commitP50: quantile(waits[1:], 0.5), worstSmall: quantile(waits[1:], 1),
	}, jobs.verify(ctx, q, db.url)
}
