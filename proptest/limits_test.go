package proptest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/braid/braid/traces"
)

func TestLimitsStepByStep(t *testing.T) { search(t, batch("limits"), limitFloors) }

func TestLimitsInRaces(t *testing.T) { search(t, batch("limit-races"), limitRaceFloors) }

func TestLimitsAtWork(t *testing.T) {
	searchWork(t, batch("limit-work"), limitWorkFloors, reach.addLimits)
}

// These floors are about half of the usual counts, and far less where it takes two clients.
var limitFloors = reach{
	comparedShare: 990,

	"a queue's last place taken": 45, "a key's last place taken": 140, "a key's token spent": 50,
	"a job pulled for its turn": 50, "a job pulled past a full key": 25, "a new limit that running jobs had reached": 10,
	"a last place freed by complete": 130, "a last place freed by cancel": 3, "a last place freed by rescue": 30,
	"a last place freed by fail retry": 1, "a last place freed by fail snooze": 1, "a last place freed by fail dead": 3,
	"a last place freed by fail wait": 1, "a stale report at a limit": 1, "strict refused beside limits by key": 4,
	"why: queue_limit": 5, "why: key_limit": 8, "why: key_rate_limited": 2, "why: fair_turn": 5, "a prune": 1, "inspect": 10,
}

var limitRaceFloors = reach{
	"a queue's last place taken": 20, "a key's last place taken": 20, "a last place freed by complete": 30,
	"a job pulled for its turn": 9, "limited claims that overlap": 20,
}

var limitWorkFloors = reach{
	"a queue's last place taken": 20, "a key's last place taken": 3, "a key's token spent": 4, "a job pulled for its turn": 4,
	"a last place freed by complete": 20, "a new limit that running jobs had reached": 2,
}

// A limitTally follows what is running, in the order that a history's calls returned.
type limitTally struct {
	limits  map[string]traces.Limits
	keys    map[int64]string
	running map[int64]string // each job's queue
}

// full says whether a job's queue, or its key, has as many running as it may.
func (t limitTally) full(queue string, job int64) (queueIs, keyIs bool) {
	inQueue, ofKey, limits := 0, 0, t.limits[queue]
	for other, in := range t.running {
		if in == queue {
			if inQueue++; t.keys[job] != "" && t.keys[other] == t.keys[job] {
				ofKey++
			}
		}
	}
	return limits.MaxRunning > 0 && inQueue >= limits.MaxRunning, limits.MaxRunningPerKey > 0 && ofKey >= limits.MaxRunningPerKey
}

func (t limitTally) atALimit(job int64) bool {
	queueIs, keyIs := t.full(t.running[job], job)
	return queueIs || keyIs
}

func (r reach) addLimits(history []traces.Op) {
	t := limitTally{map[string]traces.Limits{}, map[int64]string{}, map[int64]string{}}
	for i, op := range history {
		switch op.Op {
		case traces.SetLimits, traces.SetQueue:
			r.note("strict refused beside limits by key", op.Result == traces.Refused)
			if op.Op == traces.SetLimits && op.Result == traces.OK {
				t.limits[op.Queue] = op.Limits
				reached := false
				for job, queue := range t.running {
					reached = reached || queue == op.Queue && t.atALimit(job)
				}
				r.note("a new limit that running jobs had reached", reached)
			}
		case traces.Enqueue:
			for _, j := range op.Jobs {
				t.keys[j.Job] = j.Key
			}
		case traces.Claim:
			limits := t.limits[op.Queue]
			r.note("limited claims that overlap", limits != traces.Limits{} && overlaps(history[:i], op, traces.Claim, false))
			for _, j := range op.Jobs {
				t.running[j.Job] = op.Queue
				queueIs, keyIs := t.full(op.Queue, j.Job)
				r.note("a queue's last place taken", queueIs)
				r.note("a key's last place taken", keyIs)
				r.note("a key's token spent", limits.KeyRate > 0 && t.keys[j.Job] != "")
				r.note("a job pulled for its turn", limits.Fair && j.LaneSeq == 0)
				r.note("a job pulled past a full key", !limits.Fair && limits.MaxRunningPerKey > 0 && j.LaneSeq == 0)
			}
		case traces.Complete, traces.Fail, traces.Cancel, traces.Rescue:
			for _, j := range op.Jobs {
				ended := op.Result == traces.OK && !j.Refused
				r.note(strings.TrimSpace(fmt.Sprint("a last place freed by ", op.Op, " ", op.As)), ended && t.atALimit(j.Job))
				r.note("a stale report at a limit", (j.Refused || op.Result == traces.Refused) && t.atALimit(j.Job))
				if ended {
					delete(t.running, j.Job)
				}
			}
		case traces.Why:
			for _, cause := range []string{"queue_limit", "key_limit", "key_rate_limited", "fair_turn"} {
				r.note("why: "+cause, strings.Contains(op.Detail, cause))
			}
		}
	}
}
