package store

import (
	"context"

	"github.com/braid/braid/impl/internal/job"
)

// placeBatch is how many packs of each priority one step of upkeep places.
const placeBatch = 1000

// unplacedQueue is a row of braid.queues_to_place.
type unplacedQueue struct {
	id      int64
	name    string
	backlog bool
}

// queuesToPlace looks at one queue, or at all if it is "".
func (s *Store) queuesToPlace(ctx context.Context, queue string) ([]unplacedQueue, error) {
	return readAll(ctx, s, `SELECT * FROM braid.queues_to_place($1)`, []any{orNull(queue)}, func(q *unplacedQueue) []any {
		return []any{&q.id, &q.name, &q.backlog}
	})
}

func (s *Store) place(ctx context.Context, q unplacedQueue) (err error) {
	for more := true; more && err == nil; {
		more, err = stepFor[bool](ctx, s, `SELECT braid.place_queue($1, $2)`, q.id, placeBatch)
	}
	return err
}

// PlaceAll gives places to the jobs that no claim has, as in a queue that is paused or has no worker.
func (s *Store) PlaceAll(ctx context.Context) error {
	queues, err := s.queuesToPlace(ctx, "")
	for i := 0; i < len(queues) && err == nil; i++ {
		err = s.place(ctx, queues[i])
	}
	return err
}

// AdoptStrays stamps the jobs that committed with no stamp.
func (s *Store) AdoptStrays(ctx context.Context) error {
	return s.step(ctx, `SELECT braid.adopt_strays()`, nil, nil)
}

// catchUp comes before a read that counts the jobs which have no place. With no worker those pile up, and each read
// would count them anew, so it places a backlog if it may. It returns the queues that had any.
func (s *Store) catchUp(ctx context.Context, queue string) (names []string, err error) {
	if queue != "" {
		if err := job.CheckName("queue", queue); err != nil {
			return nil, err
		}
	}
	if err := s.showChanges(ctx); err != nil {
		return nil, err
	}
	queues, err := s.queuesToPlace(ctx, queue)
	for i := 0; i < len(queues) && err == nil; i++ {
		if names = append(names, queues[i].name); queues[i].backlog {
			if err = s.place(ctx, queues[i]); sqlState(err) == codeNoPrivilege {
				err = nil
			}
		}
	}
	return names, err
}
