package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/model"
	"github.com/braid/braid/traces"
)

// The engine's side and the model's each put the rest of an answer in words, as a Detail, and the words must be the same.

func optionsDetail(key string, priority, maxAttempts int, timeout time.Duration) string {
	return fmt.Sprintf("key %s, priority %d, max_attempts %d, timeout %s", key, priority, maxAttempts, timeout)
}

func claimDetail(options, resumed string) string { return options + ", resumed " + resumed }

func twinDetail(id int64) string { return fmt.Sprint("twin of id ", id) }

func moveDetail(moved int, refused bool) string {
	return fmt.Sprint("moved ", moved, ", refused ", refused)
}

// timesMark parts a stored job's times from the rest.
const timesMark = "; times: "

// stored is what is compared of a row of braid.jobs, beyond its state.
type stored struct {
	options              string
	laneSeq              int64
	failures             []model.Failure
	enqueued, run, ended time.Time
}

func (s stored) detail(state model.JobState) string {
	clock := func(t time.Time) time.Duration { return t.Sub(epoch) }
	text, times := s.options, fmt.Sprint("enqueued ", clock(s.enqueued))
	for _, f := range s.failures {
		text, times = text+fmt.Sprintf(", attempt %d failed (%s)", f.Attempt, f.Cause), times+fmt.Sprint(", failed ", clock(f.At))
	}
	switch {
	case state == model.Completed || state == model.Cancelled || state == model.Dead:
		times += fmt.Sprint(", ended ", clock(s.ended))
	case s.laneSeq != 0:
		text, times = text+fmt.Sprint(", lane_seq ", s.laneSeq), times+fmt.Sprint(", ready ", clock(s.run))
	case state == model.Scheduled || state == model.Waiting:
		times += fmt.Sprint(", due ", clock(s.run))
	}
	return text + timesMark + times
}

var causes = map[string]model.Cause{
	errPlanned.Error():                 model.Reported,
	"rescued: its heartbeat stopped":   model.HeartbeatStopped,
	"rescued: its deadline passed":     model.DeadlinePassed,
	"rescued: its callback never came": model.CallbackNeverCame,
}

func storedOf(j impl.JobInfo) stored {
	s := stored{optionsDetail(j.Key, j.Priority, j.MaxAttempts, j.Timeout), j.LaneSeq, nil, j.EnqueuedAt, j.RunAt, j.EndedAt}
	for _, e := range j.Errors {
		text, _, _ := strings.Cut(e.Error, " on worker ")
		cause, known := causes[text]
		if !known {
			cause = model.Cause(e.Error)
		}
		s.failures = append(s.failures, model.Failure{Attempt: e.Attempt, At: e.At, Cause: cause})
	}
	return s
}

// storedInModel takes the job's entry if it is in a lane.
func storedInModel(j model.Job, e model.Entry) stored {
	s := stored{optionsDetail(j.Key, j.Priority, j.MaxAttempts, j.Timeout), 0, j.Failures, j.Enqueued, j.RunAt, j.Ended}
	if e.Priority > 0 {
		s.laneSeq, s.run = e.Seq, e.Published
	}
	return s
}

// hasDetails reports whether a history was recorded with them.
func hasDetails(t *traces.Trace) bool {
	return slices.ContainsFunc(t.History, func(op traces.Op) bool {
		return slices.ContainsFunc(op.Jobs, func(j traces.Job) bool { return j.Detail != "" })
	})
}

func withoutDetails(ops []traces.Op) []traces.Op {
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].Jobs = slices.Clone(ops[i].Jobs)
		for at := range ops[i].Jobs {
			ops[i].Jobs[at].Detail = ""
		}
	}
	return ops
}

// resumePayload is what a callback resumes a job with.
var resumePayload = json.RawMessage(`{"go":1}`)
