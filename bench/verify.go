package main

import (
	"context"
	"fmt"
)

// account is what became of a run's jobs, according to the producers, the handlers and the database.
type account struct {
	enqueued   int64
	stuck      int64 // further jobs, which must not finish
	partial    bool  // the run was not meant to reach the last job
	business   bool  // each job came with one update of an account
	updates    int64
	ran        progress
	unfinished int64
}

func (a account) check() error {
	switch {
	case a.ran.OutOfOrder > 0:
		return fmt.Errorf("%d jobs ran before an earlier job of their key", a.ran.OutOfOrder)
	case a.unfinished != a.enqueued+a.stuck-a.ran.Handled:
		return fmt.Errorf("%d jobs were enqueued and %d ran, but the database has %d unfinished",
			a.enqueued+a.stuck, a.ran.Handled, a.unfinished)
	case a.business && a.updates != a.enqueued:
		return fmt.Errorf("%d jobs were enqueued, but accounts were updated %d times", a.enqueued, a.updates)
	case a.partial:
		return nil
	case a.ran.Handled != a.enqueued:
		return fmt.Errorf("%d jobs were enqueued, but %d ran", a.enqueued, a.ran.Handled)
	case a.ran.Checksum != checksum(a.enqueued):
		return fmt.Errorf("%d jobs ran, but not each of them once", a.enqueued)
	}
	return nil
}

func (a account) verify(ctx context.Context, s system, url string) (err error) {
	if a.unfinished, err = s.unfinished(ctx, url); err != nil {
		return fmt.Errorf("count unfinished jobs: %w", err)
	}
	if a.updates, err = businessUpdates(ctx, url); err != nil {
		return fmt.Errorf("count updates of accounts: %w", err)
	}
	return a.check()
}
