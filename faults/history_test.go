//go:build faults

package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/braid/braid/traces"
)

// A history is all that a run's processes did and logged.
type history struct {
	mu    sync.Mutex
	ops   []traces.Op
	lines []string
	// jobs is indexed by job number, from 1.
	jobs []jobRecord
	// backlog counts each queue's acknowledged jobs that were not yet seen to run.
	backlog      map[string]int
	acknowledged int
}

type jobRecord struct{ acknowledged, ran, completed bool }

func newHistory() *history { return &history{jobs: make([]jobRecord, 1), backlog: map[string]int{}} }

// number reserves numbers for n jobs, and returns the first.
func (h *history) number(n int) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.jobs = append(h.jobs, make([]jobRecord, n)...)
	return int64(len(h.jobs) - n)
}

func (h *history) add(op traces.Op) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, op)
	if op.Result != traces.OK {
		return
	}
	for _, j := range op.Jobs {
		job := &h.jobs[j.Job]
		switch {
		case op.Op == traces.Enqueue:
			job.acknowledged = true
			h.acknowledged++
			if !job.ran {
				h.backlog[op.Queue]++
			}
		case op.Op == traces.Complete:
			job.completed = true
		case op.Op == traces.Claim && !job.ran:
			job.ran = true
			if job.acknowledged {
				h.backlog[op.Queue]--
			}
		}
	}
}

// sight records a handler's start. Its claim came at some time since the
// process was born, and whether its completion got through is never told.
func (h *history) sight(client int, born int64, s sighting) {
	op := traces.Op{Client: client, Call: born, Return: s.Time, Queue: worked}
	op.Jobs = []traces.Job{{Job: s.Job, Shard: int(s.Shard), LaneSeq: s.LaneSeq, Attempt: int(s.Attempt)}}
	if s.Strict {
		op.Queue = workedStrict
	}
	if s.Began != 0 {
		op.Op, op.Call = traces.Complete, s.Began
		h.add(op)
		return
	}
	op.Op = traces.Claim
	h.add(op)
	op.Op, op.Call, op.Result = traces.Complete, s.Time, traces.Unknown
	h.add(op)
}

func (h *history) note(text string) {
	at := now()
	h.add(traces.Op{Op: traces.Note, Call: at, Return: at, Text: text})
}

func (h *history) log(p *process, line string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines, fmt.Sprintf("%s %d: %s", p.role, p.id, line))
}

func (h *history) logged() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lines
}

func (h *history) waiting(queue string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.backlog[queue]
}

func (h *history) jobsAcknowledged() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.acknowledged
}

func (h *history) records() []jobRecord {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.jobs)
}

// mentions finds a log line or an error that holds text.
func (h *history) mentions(text string) (string, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, line := range h.lines {
		if strings.Contains(line, text) {
			return line, true
		}
	}
	for i := range h.ops {
		if strings.Contains(h.ops[i].Text, text) {
			return h.ops[i].Text, true
		}
	}
	return "", false
}
