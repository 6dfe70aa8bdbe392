package producer

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/pack"
	"github.com/braid/braid/impl/internal/store"
)

// routes is what a client remembers of each queue that it has enqueued to.
type routes struct{ byQueue sync.Map }

type route struct {
	width  atomic.Int32 // as last seen; the database says when it is stale
	rotors [job.LowestPriority]atomic.Uint32
}

func (r *routes) of(queue string) *route {
	known, ok := r.byQueue.Load(queue)
	if !ok {
		fresh := &route{}
		fresh.width.Store(1)
		for i := range fresh.rotors {
			fresh.rotors[i].Store(rand.Uint32()) // so that short-lived producers spread too
		}
		known, _ = r.byQueue.LoadOrStore(queue, fresh)
	}
	return known.(*route)
}

func (r *routes) widths(jobs []pack.Job) map[string]int {
	widths := map[string]int{}
	for i := range jobs {
		if i == 0 || jobs[i].Queue != jobs[i-1].Queue {
			widths[jobs[i].Queue] = int(r.of(jobs[i].Queue).width.Load())
		}
	}
	return widths
}

// packedCall is one call's jobs, routed by the widths that the client last saw.
type packedCall struct {
	jobs     []pack.Job
	widths   map[string]int
	requests [][]*pack.Pack
	results  []store.Enqueued
	stale    bool // the database wrote nothing, and corrected widths
}

// maxReroutes bounds how often a call follows a width that keeps changing. After that it goes
// by the last one seen, which the width barrier makes harmless.
const maxReroutes = 3

func (p *Producer) route(jobs []pack.Job, send func(*packedCall) error) ([]store.Enqueued, error) {
	for reroutes := 0; ; reroutes++ {
		call := &packedCall{jobs: jobs, widths: p.routes.widths(jobs), results: make([]store.Enqueued, len(jobs))}
		call.requests = pack.Requests(pack.Plan(jobs, call.widths))
		if reroutes == maxReroutes {
			clear(call.widths)
		}
		if err := send(call); err != nil || !call.stale {
			return call.results, err
		}
		for queue, width := range call.widths {
			p.routes.of(queue).width.Store(int32(width))
		}
	}
}

// destination is a store or a transaction.
type destination interface {
	EnqueuePacks(context.Context, store.PackRequest) ([]store.PackAnswer, error)
}

func (call *packedCall) send(ctx context.Context, to destination) error {
	widths := call.widths
	for _, packs := range call.requests {
		answers, err := to.EnqueuePacks(ctx, store.PackRequest{Packs: packs, Jobs: call.jobs, Widths: widths})
		if err != nil {
			return err
		}
		for _, answer := range answers {
			if answer.StaleQueue != "" {
				call.widths[answer.StaleQueue], call.stale = answer.Width, true
				continue
			}
			kept := store.Enqueued{ID: answer.FirstID, Shard: answer.Shard}
			for i, member := range packs[0].Members {
				if i < len(answer.Twins) && answer.Twins[i] != 0 {
					call.results[member] = store.Enqueued{ID: answer.Twins[i], Shard: -1, Duplicate: true}
					continue
				}
				call.results[member] = kept
				kept.ID++
			}
			packs = packs[1:]
		}
		if call.stale {
			return nil
		}
		widths = map[string]int{} // only the first request may be turned back
	}
	return nil
}
