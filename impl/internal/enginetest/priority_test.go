package enginetest

import (
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

func TestLaneFIFOWithinEachPriority(t *testing.T) {
	f := stillFixture(t)
	for n, priority := range []int{4, 3, 0, 1, 4, 3, 2, 1} {
		f.enqueue(atPriority(priority, numbered(n, "")))
		f.passTime(time.Second)
	}
	wantEqual(f, "order", numbersOf(f.consume("q", 1)), []int{3, 7, 2, 6, 1, 5, 0, 4})
}

func TestNoStarvationByAging(t *testing.T) {
	f := stillFixture(t)
	for _, aging := range []time.Duration{time.Minute, 5 * time.Second} {
		if aging != time.Minute {
			f.setQueue(func(s *impl.QueueSettings) { s.Aging = aging })
		}
		f.enqueue(atPriority(4, numbered(4, "")))
		f.passTime(3*aging - time.Microsecond)
		f.enqueue(atPriority(1, numbered(1, "")), atPriority(1, numbered(2, "")))
		wantEqual(f, "just before it has aged three levels", numbersOf(f.claim(1)), []int{1})
		f.passTime(time.Microsecond)
		f.wantClaim(4, 2)
	}
}

func TestNoStarvationTiesGoToTheOldestHeadAndThenToPriority(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(4)
	f.enqueue(numbered(1, keyOn(3, 4)))
	f.passTime(time.Second)
	f.enqueue(atPriority(3, numbered(3, keyOn(0, 4))), numbered(2, keyOn(1, 4)))
	f.passTime(time.Hour)
	f.enqueue(atPriority(1, numbered(4, "")))
	wantEqual(f, "order", numbersOf(f.consume("q", 1)), []int{1, 2, 3, 4})
}
