package proptest

import (
	"fmt"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/traces"
)

// A drawer holds what the steps of one plan have in common. Each plan uses only
// some features, so that those few meet often.
type drawer struct {
	t                *rapid.T
	queues           []string
	keys, uniqueKeys []string
	widths           []int
	jobs             int64
	txs              int

	priorities, delays, unique, sql, bulk bool
	// ring says that slots are rotated and pruned, which makes a plan several times dearer.
	ring bool
}

func newDrawer(t *rapid.T) *drawer {
	d := &drawer{t: t, uniqueKeys: []string{"u", "v"}}
	d.queues = []string{"q", "r"}[:1+d.below(2)]
	d.keys = pick(d, []string{""}, []string{"a"}, []string{"a", "b", "c"}, []string{"", "", "a", "b", "c", "d"})
	d.widths = pick(d, []int{1, 2}, []int{1, 2, 3}, []int{1, 2, 4}, []int{1, 2, 3, 4, 6}, []int{1, 3, 4}, []int{1, 4, 64})
	d.priorities, d.delays, d.unique, d.sql, d.bulk = d.oneIn(4), d.oneIn(3), d.oneIn(3), d.oneIn(3), d.oneIn(32)
	d.ring = d.oneIn(8)
	return d
}

// below draws evenly from 0 to n-1. Rapid's integers favour small values, which
// would starve whatever comes late in a list.
func (d *drawer) below(n int) int {
	fraction, scale := 0, 1
	for ; scale < 16*n; scale *= 2 {
		if fraction *= 2; rapid.Bool().Draw(d.t, "bit") {
			fraction++
		}
	}
	return fraction * n / scale
}

func (d *drawer) oneIn(n int) bool { return d.below(n) == n-1 }

func pick[T any](d *drawer, values ...T) T { return values[d.below(len(values))] }

func (d *drawer) queue() string { return pick(d, d.queues...) }

func (d *drawer) width() int { return pick(d, d.widths...) }

func (d *drawer) newTx() (name, isolation string) {
	d.txs++
	return fmt.Sprint("t", d.txs), pick(d, "", "repeatable read", "serializable")
}

// early draws a way to begin a commit before the transaction ends.
func (d *drawer) early() traces.Action { return pick(d, traces.Reserve, traces.Prepare) }

// place draws a bound so low that a few jobs take several steps, or wind a bookmark back.
func (d *drawer) place(client int) traces.Step {
	return traces.Step{Do: traces.Place, Client: client, Queue: d.queue(), Max: pick(d, 0, 1, 1, 2)}
}

func (d *drawer) enqueue(client int) traces.Step {
	s := traces.Step{Do: traces.Enqueue, Client: client, Queue: d.queue(), SQL: d.sql && d.oneIn(2)}
	n := pick(d, 1, 1, 1, 2, 3, 5)
	plain := d.bulk && !s.SQL && d.oneIn(6)
	if plain {
		n = 101 + d.below(30) // more than a pack holds
	}
	for range n {
		d.jobs++
		j := traces.NewJob{Job: d.jobs, Key: pick(d, d.keys...)}
		if !plain {
			d.addOptions(&j, s.Queue)
		} else if j.Key != "" && d.jobs%10 > 0 {
			j.Key = fmt.Sprint("k", d.jobs%50) // a strict key's line is drained a job at a time
		}
		s.Jobs = append(s.Jobs, j)
	}
	return s
}

func (d *drawer) addOptions(j *traces.NewJob, queue string) {
	if other := d.queue(); other != queue && d.oneIn(3) {
		j.Queue = other
	}
	if d.priorities {
		j.Priority = pick(d, 0, 0, 1, 3, 4)
	}
	if d.delays && d.oneIn(3) {
		j.Delay, j.Timeout = pick(d, 0, 10, 40), pick(d, 0, 20)
	}
	if d.oneIn(6) {
		j.MaxAttempts = pick(d, 1, 2)
	}
	if d.unique && d.oneIn(2) {
		if j.Unique, j.UntilEnded = pick(d, d.uniqueKeys...), d.oneIn(2); !j.UntilEnded && d.oneIn(4) {
			j.Period = pick(d, 20, 60)
		}
	}
}

func (d *drawer) claim(client int) traces.Step {
	s := traces.Step{Do: traces.Claim, Client: client, Queue: d.queue(), Max: pick(d, 0, 0, 2, 3, 8), Seconds: pick(d, 0, 0, 0, 90)}
	if d.bulk && d.oneIn(3) {
		s.Max = 110
	}
	return s
}

func (d *drawer) fail(client int, ways ...traces.Way) traces.Step {
	s := traces.Step{Do: traces.Fail, Client: client, As: pick(d, ways...)}
	if s.As != traces.AsDead {
		s.Seconds = pick(d, 0, 10, 40)
	}
	return s
}

func (d *drawer) answer() traces.Way {
	return pick(d, traces.AsComplete, traces.AsFail, traces.AsResume)
}

func (d *drawer) setShards(client int) traces.Step {
	return traces.Step{Do: traces.SetShards, Client: client, Queue: d.queue(), Width: d.width(), SQL: d.sql && d.oneIn(2)}
}

// settings draws the steps that set a plan's queues up.
func (d *drawer) settings() (steps []traces.Step) {
	if !d.ring {
		steps = append(steps, traces.Step{Do: traces.KeepFinished, Seconds: harness.Forever})
	} else if d.oneIn(3) {
		steps = append(steps, traces.Step{Do: traces.KeepFinished, Seconds: 30})
	}
	for _, queue := range d.queues {
		if width := d.width(); width > 1 {
			steps = append(steps, traces.Step{Do: traces.SetShards, Queue: queue, Width: width})
		}
		if len(d.keys[len(d.keys)-1]) > 0 && d.oneIn(2) {
			steps = append(steps, traces.Step{Do: traces.SetQueue, Queue: queue, Strict: true, MoveOn: d.oneIn(3)})
		}
	}
	return steps
}
