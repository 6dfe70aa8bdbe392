// Package drill runs the ledger on a throwaway database while workers fail, die and freeze and the
// width changes, and then audits it against a serial replay.
package drill

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/braid/braid/internal/demo/ledger"
)

const (
	producers = 16
	workers   = 3
	// maxEntries bounds the memory that the entries take, as all are kept for the replay.
	maxEntries = 10_000_000
)

// Plan is the size of a drill and what goes wrong in it.
type Plan struct {
	Entries, Accounts int
	Width             int
	Lease             time.Duration
	// Events are in the order of their Percent.
	Events []Event
	// Without takes one of the ledger's defences away, to show that the audit can fail.
	Without Defence
}

// Defence is something that the ledger relies on.
type Defence string

// The defences that a plan can do without.
const (
	StrictKeys Defence = "strict-keys"
	CompleteTx Defence = "complete-tx"
)

// Event happens once a share of the entries has been applied.
type Event struct {
	Percent int
	happen  func(*run) error
}

// Full is the plan of examples/ledger.
func Full() Plan {
	return Plan{Entries: 200_000, Accounts: 1000, Width: 4, Lease: 2 * time.Second, Events: []Event{
		kill(10, 0), setWidth(20, 32), freeze(22, 1), kill(35, 2), setWidth(45, 8),
		kill(47, 1), freeze(60, 0), setWidth(70, 1), freeze(72, 2), kill(85, 0),
	}}
}

// Demo is the plan of braid demo.
func Demo() Plan {
	return Plan{Entries: 100_000, Accounts: 1000, Width: 8, Lease: 2 * time.Second, Events: []Event{
		freeze(25, 1), kill(45, 0), setWidth(50, 2),
	}}
}

// Validate reports a plan that cannot be run.
func (p Plan) Validate() error {
	switch {
	case p.Entries < 1 || p.Entries > maxEntries:
		return fmt.Errorf("entries must be 1 to %d, not %d", maxEntries, p.Entries)
	case p.Accounts < 1 || p.Accounts > maxEntries:
		return fmt.Errorf("accounts must be 1 to %d, not %d", maxEntries, p.Accounts)
	case p.Without != "" && p.Without != StrictKeys && p.Without != CompleteTx:
		return fmt.Errorf("the ledger can do without %s or %s, not %q", StrictKeys, CompleteTx, p.Without)
	}
	return nil
}

// entries is the same for every run of one size.
func (p Plan) entries() []ledger.Entry {
	random := rand.New(rand.NewPCG(1, 2))
	entries, numbers := make([]ledger.Entry, p.Entries), make([]int, p.Accounts)
	for i := range entries {
		account := random.IntN(p.Accounts)
		numbers[account]++
		entries[i] = ledger.Entry{
			Account: account, Number: numbers[account],
			BasisPoints: random.Int64N(101) - 50, Cents: random.Int64N(200_001) - 100_000,
		}
	}
	return entries
}

func setWidth(percent, width int) Event {
	return Event{percent, func(r *run) error {
		r.say("the width goes to %d, with %d entries waiting", width, r.posted.Load()-r.applied.Load())
		return r.Queue.SetShards(r.ctx, ledger.PostEntry.Queue, width)
	}}
}

func kill(percent, worker int) Event {
	return Event{percent, func(r *run) error {
		r.say("worker %d is killed with SIGKILL, and another is started", worker+1)
		return r.crew.replace(worker)
	}}
}

// freeze lasts long enough for the worker's jobs to be rescued and run elsewhere before it wakes.
func freeze(percent, worker int) Event {
	return Event{percent, func(r *run) error {
		length := 2 * r.plan.Lease
		r.say("worker %d is frozen with SIGSTOP for %s, twice its lease", worker+1, length)
		return r.crew.freeze(worker, length)
	}}
}
