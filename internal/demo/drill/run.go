package drill

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/demo/ledger"
	"github.com/braid/braid/internal/scratchdb"
)

const (
	lookEvery  = 100 * time.Millisecond
	stallLimit = 2 * time.Minute
	// leadPercent is how far producers may get ahead of workers. Unchecked, they would be done
	// before the first change of width, which would then route nothing.
	leadPercent = 15
	// rounds is how many calls each producer makes.
	rounds = 100
)

type run struct {
	ledger.Ledger
	ctx      context.Context
	plan     Plan
	crew     *crew
	progress io.Writer
	began    time.Time

	posted, applied atomic.Int64
}

// Run carries out a plan and audits the result. It starts copies of this program, whose main must
// call [WorkIfAsked] first. No process and no database outlives it, however it ends.
func Run(ctx context.Context, plan Plan, progress io.Writer) (*Report, error) {
	if err := plan.Validate(); err != nil {
		return nil, err
	}
	fmt.Fprintln(progress, "Making a throwaway database.")
	url, remove, err := scratchdb.Open(ctx, scratchdb.Local)
	if err != nil {
		return nil, err
	}
	defer remove()
	r := &run{plan: plan, progress: progress}
	if r.Ledger, err = openLedger(ctx, url, producers+1); err != nil {
		return nil, err
	}
	defer r.Pool.Close()
	if err := r.install(ctx); err != nil {
		return nil, err
	}
	if r.crew, err = startCrew(orders{URL: url, Lease: plan.Lease, Without: plan.Without}); err != nil {
		return nil, err
	}
	defer r.crew.dismiss()

	fmt.Fprintf(progress, "%d producers post %d entries to %d accounts, on a queue of width %d.\n"+
		"%d worker processes apply them, and %d%% of attempts fail.\n\n",
		producers, plan.Entries, plan.Accounts, plan.Width, workers, failurePercent)
	entries := plan.entries()
	r.began = time.Now()
	var group *errgroup.Group
	group, r.ctx = errgroup.WithContext(ctx)
	for producer := range producers {
		group.Go(func() error { return r.produce(producer, entries) })
	}
	group.Go(r.direct)
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return r.audit(ctx, entries)
}

func openLedger(ctx context.Context, url string, connections int32) (l ledger.Ledger, err error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return l, err
	}
	config.MaxConns = connections
	if l.Pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return l, err
	}
	// Failed attempts and rescues are warnings, and here they are the plan.
	l.Queue, err = impl.New(l.Pool, impl.WithLogger(slog.New(slog.DiscardHandler)))
	return l, err
}

func (r *run) install(ctx context.Context) error {
	if err := r.Install(ctx, r.plan.Accounts, r.plan.Width); err != nil || r.plan.Without != StrictKeys {
		return err
	}
	return r.Queue.UpdateQueue(ctx, ledger.PostEntry.Queue, func(s *impl.QueueSettings) { s.Strict = false })
}

// produce posts the entries of one producer's accounts. An account has one producer, and so one order.
func (r *run) produce(producer int, entries []ledger.Entry) error {
	passed, lead := 0, len(entries)*leadPercent/100
	for round := range slices.Chunk(entries, len(entries)/rounds+1) {
		for int64(passed-lead) > r.applied.Load() {
			if err := r.pause(); err != nil {
				return err
			}
		}
		passed += len(round)
		own := slices.DeleteFunc(slices.Clone(round), func(e ledger.Entry) bool { return e.Account%producers != producer })
		if err := r.Post(r.ctx, own); err != nil {
			return err
		}
		r.posted.Add(int64(len(own)))
	}
	return nil
}

// direct follows the workers' progress and sets off the events, until every job has ended.
func (r *run) direct() error {
	events, nextTenth, movedAt := r.plan.Events, 10, time.Now()
	for {
		var applied int64
		if err := r.Pool.QueryRow(r.ctx, `SELECT sum(entries) FROM accounts`).Scan(&applied); err != nil {
			return err
		}
		if r.applied.Swap(applied) != applied {
			movedAt = time.Now()
		} else if over, err := r.isOver(); over || err != nil {
			return err
		} else if time.Since(movedAt) > stallLimit {
			return fmt.Errorf("stalled for %s with %d of %d entries applied", stallLimit, applied, r.plan.Entries)
		}
		if r.percent() >= nextTenth {
			nextTenth = r.percent()/10*10 + 10
			r.say("%d entries applied, %.0f a second", applied, float64(applied)/time.Since(r.began).Seconds())
		}
		for ; len(events) > 0 && events[0].Percent <= r.percent(); events = events[1:] {
			if err := events[0].happen(r); err != nil {
				return err
			}
		}
		if err := r.pause(); err != nil {
			return err
		}
	}
}

// isOver also waits for the frozen workers, which must have their chance to do harm.
func (r *run) isOver() (bool, error) {
	if r.posted.Load() < int64(r.plan.Entries) || r.crew.frozen.Load() > 0 {
		return false, nil
	}
	jobs, err := r.Queue.Counts(r.ctx, ledger.PostEntry.Queue)
	delete(jobs, impl.StateCompleted)
	if dead := jobs[impl.StateDead]; dead > 0 {
		return false, fmt.Errorf("%d jobs are dead", dead)
	}
	return len(jobs) == 0, err
}

func (r *run) pause() error {
	select {
	case <-r.ctx.Done():
		return r.ctx.Err()
	case err := <-r.crew.lost:
		return err
	case <-time.After(lookEvery):
		return nil
	}
}

func (r *run) percent() int { return int(min(100, 100*r.applied.Load()/int64(r.plan.Entries))) }

func (r *run) say(format string, args ...any) {
	fmt.Fprintf(r.progress, "%5.1fs %3d%%  %s\n", time.Since(r.began).Seconds(), r.percent(), fmt.Sprintf(format, args...))
}
