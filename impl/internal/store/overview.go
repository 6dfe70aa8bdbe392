package store

import (
	"context"
	"time"

	"github.com/braid/braid/impl/internal/job"
)

// CountCap is where the overview stops counting the jobs of a state, except the ready ones.
const CountCap = 10_000

// Overview is impl.Overview.
type Overview struct {
	At      time.Time    `json:"at"`
	Queues  []QueueInfo  `json:"queues"`
	Workers []WorkerInfo `json:"workers"`
	Storage Storage      `json:"storage"`
}

// QueueInfo is impl.QueueInfo.
type QueueInfo struct {
	Name          string              `json:"name"`
	Settings      QueueSettings       `json:"settings"`
	Lanes         []Lane              `json:"lanes"`
	Counts        map[job.State]int64 `json:"counts"`
	StarvedShards []int               `json:"starved_shards,omitempty"`
	Workers       int                 `json:"workers"`
}

// WorkerInfo is impl.WorkerInfo.
type WorkerInfo struct {
	Name      string    `json:"name"`
	Queues    []string  `json:"queues"`
	Kinds     []string  `json:"kinds"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
}

// Storage is impl.Storage.
type Storage struct {
	Slots        []Slot           `json:"slots"`
	RotatedAt    time.Time        `json:"rotated_at,omitzero"`
	KeepFinished time.Duration    `json:"keep_finished_ns"`
	Tables       map[string]int64 `json:"tables"`
}

// Slot is impl.Slot.
type Slot struct {
	Slot     int       `json:"slot"`
	Current  bool      `json:"current"`
	Bytes    int64     `json:"bytes"`
	OldestAt time.Time `json:"oldest_at,omitzero"`
}

func (s *Store) Overview(ctx context.Context) (o Overview, err error) {
	unplaced, err := s.catchUp(ctx, "")
	if err != nil {
		return o, err
	}
	err = s.read(ctx, `SELECT braid.describe_schema()`, nil, into(&o))
	o.Queues = []QueueInfo{}
	for last, more := "", true; more && err == nil; {
		more = false
		err = s.read(ctx, `SELECT * FROM braid.describe_queues($1, $2, $3)`, []any{last, unplaced, CountCap}, func(row scanner) error {
			var q QueueInfo
			err := row.Scan(&q, &more)
			o.Queues, last = append(o.Queues, q), q.Name
			return err
		})
	}
	return o, err
}
