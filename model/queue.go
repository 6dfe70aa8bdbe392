package model

import "time"

const (
	maxWidth           = 64
	topPriority        = 1
	defaultPriority    = 2
	lowestPriority     = 4
	defaultMaxAttempts = 25
	defaultAging       = time.Minute
)

// Queue is a queue's settings.
type Queue struct {
	Width  int
	Strict bool
	MoveOn bool // a dead job gives up its key
	Paused bool
	Aging  time.Duration // the wait that raises a job one priority; zero is never

	Rate     float64       // jobs claimed in a second; zero is no limit
	Burst    int           // zero is a tenth of a second's worth
	KeepDead time.Duration // zero is for ever

	Limits
}

// Queue returns a queue's settings, or the defaults if it has none.
func (s State) Queue(name string) Queue {
	if q, ok := s.queues[name]; ok {
		return q
	}
	return Queue{Width: 1, Aging: defaultAging}
}

// SetQueue replaces a queue's settings.
func (s State) SetQueue(env Env, name string, q Queue) (State, error) {
	return s.step(env, func(d *draft) {
		d.require(1 <= q.Width && q.Width <= maxWidth && q.Aging >= 0 && q.Rate >= 0 && q.Burst >= 0 && q.KeepDead >= 0, ErrInvalid)
		d.require(q.validLimits(), ErrInvalid)
		for _, j := range d.Jobs() {
			if q.MoveOn && !d.Queue(name).MoveOn && j.Queue == name && j.State == Dead && d.holds(j) {
				d.releases = append(d.releases, j.ID)
			}
		}
		d.queues[name] = q
	})
}

// SetShards changes a queue's width. No entry moves.
func (s State) SetShards(name string, width int) (State, error) {
	q := s.Queue(name)
	q.Width = width
	return s.SetQueue(Env{}, name, q)
}

// accepts reports whether a queue takes a job. A priority would reorder a strict key.
func (q Queue) accepts(j Job) bool {
	if q.Strict && j.Key != "" {
		return j.Priority == defaultPriority
	}
	return topPriority <= j.Priority && j.Priority <= lowestPriority
}

// ShardOf returns the shard of an ordering key at a width.
func ShardOf(key string, width int) int {
	h := uint64(14695981039346656037)
	for _, b := range []byte(key) {
		h = h*1099511628211 + uint64(b)
	}
	return int(h%2147483647) % width
}

func (d *draft) settings(queue string) Queue {
	if d.Snapshot != nil {
		return d.Snapshot.Queue(queue)
	}
	return d.Queue(queue)
}

// route returns a job's next entry at its queue's current width, with no place yet.
func (d *draft) route(j Job) Entry {
	width := d.settings(j.Queue).Width
	e := Entry{Job: j.ID, Slot: d.ring.Current}
	e.Lane = Lane{j.Queue, j.Priority, d.Rotor[j.ID] % width}
	if j.Key != "" {
		e.Shard, e.Width = ShardOf(j.Key, width), width
	}
	return e
}
