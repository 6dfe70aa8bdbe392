package conformance

import (
	"slices"
	"strconv"
	"time"

	"github.com/braid/braid/internal/check/tlc"
	"github.com/braid/braid/model"
)

const (
	queue    = "q"
	priority = 2
	lease    = time.Minute
	// The specs have no clock. A step that needs something to have expired runs this late.
	late = 24 * time.Hour
)

var epoch = time.Unix(0, 0)

func at(since time.Duration) model.Env { return model.Env{Now: epoch.Add(since)} }

func lane(shard int) model.Lane { return model.Lane{Queue: queue, Priority: priority, Shard: shard} }

// must is for steps that set a scene, which the model has no reason to refuse.
func must(s model.State, err error) model.State {
	if err != nil {
		panic(err)
	}
	return s
}

// drop leaves out a step's result.
func drop[R any](s model.State, _ R, err error) (model.State, error) { return s, err }

// placed is for the specs in which a job has its place as it enters.
func placed(s model.State) model.State { return must(s.PlaceAll()) }

// unplaced reports whether a job waits for a place, without which no spec cancels it.
func unplaced(s model.State, j int) bool {
	return slices.ContainsFunc(s.Arrivals(), func(e model.Entry) bool { return e.Job == jobID(j) })
}

func jobID(j int) model.JobID { return model.JobID(j) }

// stateOf returns a job's state, as the specs spell it.
func stateOf(s model.State, j int) string {
	if job, ok := s.Job(jobID(j)); ok {
		return string(job.State)
	}
	return "absent"
}

// running returns the lease of a running job, or one that is lost.
func running(s model.State, j int) model.Place {
	for _, e := range s.Entries() {
		if e.Job == jobID(j) && e.Claimed && !e.Ended {
			return e.Place
		}
	}
	return model.Place{}
}

// rescueLease is Sweep and RescueLease, for the specs that leave lease rows out.
func rescueLease(s model.State, env model.Env, j int) (model.State, error) {
	swept, err := s.Sweep(env, running(s, j))
	if err != nil {
		return s, err
	}
	return swept.RescueLease(env, running(s, j))
}

func unclaimed(e model.Entry) bool { return !e.Claimed && !e.Ended }
func claimed(e model.Entry) bool   { return e.Claimed }
func ended(e model.Entry) bool     { return e.Ended }

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func seqOf[T, V any](items []T, value func(T) V) tlc.Seq {
	seq := make(tlc.Seq, len(items))
	for i, item := range items {
		seq[i] = value(item)
	}
	return seq
}

func setOf[T, V any](items []T, value func(T) V) tlc.Set { return tlc.Set(seqOf(items, value)) }

func funcOf[V any](domain []int, value func(int) V) tlc.Func {
	f := tlc.Func{}
	for _, n := range domain {
		f[strconv.Itoa(n)] = value(n)
	}
	return f
}

func listing[V any](s model.State, place func(model.Place) V) tlc.Set {
	l := s.Ring().Listing
	if len(l.Seen) == 0 {
		return tlc.Set{}
	}
	return tlc.Set{tlc.Record{"slot": l.Slot, "seen": setOf(l.Seen, place)}}
}
