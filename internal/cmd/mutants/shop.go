package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/check/lab"
)

const (
	testsAtOnce = 8
	// checkLimit outlasts the minute for which a check waits for anything, so only a check that never ends meets it.
	checkLimit = 3 * time.Minute
)

// A shop spreads work over a lab's benches.
type shop struct {
	*lab.Lab
	plans   func() ([]lab.Check, error)
	benches []*lab.Bench
	// controlled has the names of the checks that have passed with no fault.
	controlled sync.Map
}

func openShop() (*shop, error) {
	l, err := lab.Open()
	if err != nil {
		return nil, err
	}
	return &shop{Lab: l, plans: sync.OnceValues(l.Plans)}, nil
}

func (s *shop) close() {
	var err error
	for _, b := range s.benches {
		err = errors.Join(err, b.Close())
	}
	if err = errors.Join(err, s.Close()); err != nil {
		fmt.Fprintln(os.Stderr, "mutants: clean up:", err)
	}
}

// each calls do for 0 to n-1, each time with a bench that is free.
func (s *shop) each(ctx context.Context, n int, do func(b *lab.Bench, i int) error) error {
	for len(s.benches) < min(n, *benches) {
		b, err := s.NewBench(ctx)
		if err != nil {
			return err
		}
		s.benches = append(s.benches, b)
	}
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range s.benches {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < n && err == nil && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				err = do(b, i)
			}
			return err
		})
	}
	return group.Wait()
}

// firstFailure runs checks on a variant until one fails, or returns nil.
func (s *shop) firstFailure(ctx context.Context, b *lab.Bench, v lab.Variant, checks []lab.Check) (failure *lab.Failure, err error) {
	err = b.Load(v)
	for rest := checks; len(rest) > 0 && failure == nil && err == nil; {
		n := lab.Together(rest, testsAtOnce)
		failure, err = b.Run(ctx, checkLimit, rest[:n]...)
		rest = rest[n:]
	}
	if failure == nil || err != nil {
		return nil, err
	}
	return failure, s.control(ctx, b, named(checks, failure.Check)[0])
}

// control runs a check with no fault, since one that fails anyway has caught nothing.
func (s *shop) control(ctx context.Context, b *lab.Bench, check lab.Check) error {
	if _, done := s.controlled.Load(check.Name); done {
		return nil
	}
	if err := b.Load(lab.Variant{}); err != nil {
		return err
	}
	failure, err := b.Run(ctx, checkLimit, check)
	if failure != nil && err == nil {
		return fmt.Errorf("%s fails with no fault planted: %s", failure.Check, failure.How)
	}
	s.controlled.Store(check.Name, true)
	return err
}

// named returns the check with a name, or none.
func named(checks []lab.Check, name string) []lab.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c lab.Check) bool { return c.Name != name })
}
