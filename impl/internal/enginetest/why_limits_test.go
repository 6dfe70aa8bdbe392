package enginetest

import (
	"slices"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

func TestWhyNamesTheLimit(t *testing.T) {
	f := servedFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.MaxRunning, s.MaxRunningPerKey = 4, 2 })
	jobs := f.enqueue(numbered(1, "a"), numbered(2, ""), numbered(3, ""), numbered(4, "a"), numbered(5, "a"), numbered(6, "b"), numbered(7, ""))
	ofA, ofB, keyless := jobs[4].ID, jobs[5].ID, jobs[6].ID
	f.wantNext(1, 2, 3)
	f.inspectWhy(ofA, "in_line")
	f.inspectWhy(keyless, "in_line")
	f.wantNext(4)
	f.inspectWhy(ofA, "key_limit", "queue_limit", "next").saying(`Key "a" has 2 jobs running`, "allows 2", "`braid queue set q --max-running-per-key N`")
	f.inspectWhy(ofB, "queue_limit", "in_line").saying("4 jobs running, and allows 4", "`braid queue set q --max-running N`")

	f.setQueue(func(s *impl.QueueSettings) { s.MaxRunning, s.MaxRunningPerKey, s.KeyRateLimit = 0, 0, 0.1 })
	later := f.enqueue(numbered(8, "a"))[0].ID
	f.wantNext(5)
	f.passTime(4 * time.Second)
	f.inspectWhy(later, "key_rate_limited", "in_line").saying("0.1 jobs a second", "its next in 6s", "--key-rate-limit N`")
	f.inspectWhy(ofB, "next")
}

func TestWhyNamesTheTurn(t *testing.T) {
	f := servedFixture(t)
	f.setFair(true)
	jobs := f.enqueue(slices.Concat(numberedRange(1, 5, "a"), numberedRange(6, 7, "b"), numberedRange(8, 8, ""))...)
	f.wantNext(1)
	f.inspectWhy(jobs[4].ID, "fair_turn").saying(`the turn of key "a"`, "as claims last saw: 2.", "take a turn each: 3.")
	f.inspectWhy(jobs[7].ID, "fair_turn").saying("the turn of the jobs with no key", "as claims last saw: 2. It has been ready")
}

func TestAFullKeyIsNoFaultOfItsShard(t *testing.T) {
	f := servedFixture(t)
	f.setQueue(func(s *impl.QueueSettings) { s.Width, s.MaxRunningPerKey = 4, 1 })
	full := keyOn(1, 4)
	f.enqueue(numberedRange(1, 1200, full)...)
	_, err := f.Claim(f.ctx, "q", impl.ClaimOptions{Lease: time.Hour})
	f.must(err)
	f.setWidth(2)
	f.passTime(40 * time.Second)
	f.enqueue(atPriority(3, numbered(0, keyOn(0, 2))), numbered(0, keyOn(0, 2)+"x"))
	f.complete(f.wantClaim(0, 0)...)
	waiting := f.enqueue(numbered(1201, full))[0].ID

	f.inspectWhy(waiting, "key_limit", "in_line")
	findings, err := f.Doctor(f.ctx)
	f.must(err)
	f.inspectFindings(findings, nil)
	overview, err := f.Overview(f.ctx)
	f.must(err)
	wantEqual(f, "ready", overview.Queues[0].Counts[impl.StateReady], 1200)
}
