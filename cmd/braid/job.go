package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/braid/braid/impl"
)

func newJobCommand(a *app) *cobra.Command {
	var toQueue string
	move := newJobChangeCommand(a, jobChange{
		verb: "move", past: "moved", short: "Send scheduled, ready or blocked jobs to another queue",
		states: []impl.State{impl.StateScheduled, impl.StateReady, impl.StateBlocked},
		apply:  func(c *impl.Client, ctx context.Context, id int64) error { return c.Move(ctx, id, toQueue) },
	})
	move.Use, move.Example = "move ID... --to QUEUE", "  braid job move 4200 4201 --to mail-v2"
	move.Flags().StringVar(&toQueue, "to", "", "the `queue` to move them to")
	cobra.CheckErr(errors.Join(move.MarkFlagRequired("to"), move.RegisterFlagCompletionFunc("to", a.queueNames)))

	return group("job", "List, show, cancel, retry, reschedule and move jobs",
		newJobListCommand(a), newJobShowCommand(a), move, newJobRescheduleCommand(a),
		newJobChangeCommand(a, jobChange{
			verb: "cancel", past: "cancelled", short: "End jobs; a running one loses its lease",
			states: unfinished, apply: (*impl.Client).Cancel,
		}),
		newJobChangeCommand(a, jobChange{
			verb: "retry", past: "retried", short: "Make scheduled jobs ready now, such as those waiting out a backoff",
			states: []impl.State{impl.StateScheduled}, apply: (*impl.Client).Retry,
		}))
}

func newJobShowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "show ID",
		Short:   "Show a job, with its arguments and errors",
		Example: "  braid job show 4200",
		Args:    takesIDs(1, 1),
		RunE: a.connected(func(ctx context.Context, client *impl.Client, args []string) error {
			job, err := client.Job(ctx, ids(args)[0])
			if err != nil {
				return err
			}
			return a.print(newJobJSON(job), func(p *page) { p.job(job) })
		}),
	}
}

// jobJSON adds the key's bytes where a JSON string cannot hold them.
type jobJSON struct {
	impl.JobInfo
	KeyHex string `json:"key_hex,omitempty"`
}

func newJobJSON(job impl.JobInfo) jobJSON {
	return jobJSON{job, keyHex(job.Key)}
}

// keyHex spells a key that a JSON string cannot carry. It is empty for any other key.
func keyHex(key string) string {
	if utf8.ValidString(key) {
		return ""
	}
	return hex.EncodeToString([]byte(key))
}

func (p *page) job(job impl.JobInfo) {
	p.row("id", job.ID)
	p.row("state", job.State)
	p.row("queue", job.Queue)
	p.row("kind", job.Kind)
	p.row("key", orDash(job.Key))
	p.row("priority", job.Priority)
	if job.Shard >= 0 {
		p.row("shard", job.Shard)
	}
	if job.LaneSeq > 0 {
		p.row("lane_seq", job.LaneSeq)
	}
	p.row("attempt", fmt.Sprintf("%d of %d", job.Attempt, job.MaxAttempts))
	if job.Timeout > 0 {
		p.row("timeout", job.Timeout)
	}
	p.row("enqueued at", moment(job.EnqueuedAt))
	p.row("run at", moment(job.RunAt))
	p.row("ended at", moment(job.EndedAt))
	for _, name := range slices.Sorted(maps.Keys(job.Metadata)) {
		p.row("metadata", name+"="+job.Metadata[name])
	}
	p.row("args", string(job.Args))
	for _, failure := range job.Errors {
		p.row()
		p.linef("attempt %d failed at %s:", failure.Attempt, moment(failure.At))
		p.text("  " + strings.ReplaceAll(failure.Error, "\n", "\n  "))
	}
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.RFC3339)
}

// jobChange is something done to jobs one at a time.
type jobChange struct {
	verb, past, short string
	states            []impl.State // that it applies to, for a dry run
	apply             func(*impl.Client, context.Context, int64) error
}

func newJobChangeCommand(a *app, change jobChange) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   change.verb + " ID...",
		Short: change.short,
		Long: change.short + `.

A job that is gone or in the wrong state is named on standard error and makes
the exit status 1. The others are changed all the same.`,
		Example: "  braid job " + change.verb + " 4200 4201",
		Args:    takesIDs(1, anyNumber),
		RunE: a.connected(func(ctx context.Context, client *impl.Client, args []string) error {
			apply, did := change.apply, change.past
			if dryRun {
				apply, did = change.rehearse, "would "+change.verb
			}
			var (
				all     = ids(args)
				changed = []int64{}
				errs    []error
				done    atomic.Int64
			)
			stop := a.stderr.progress(func() string { return fmt.Sprintf("%d of %d", done.Load(), len(all)) })
			for _, id := range all {
				err := apply(client, ctx, id)
				done.Add(1)
				if errs = append(errs, err); err == nil {
					changed = append(changed, id)
				} else if !isAboutOneJob(err) {
					break
				}
			}
			stop()
			result := map[string]any{"jobs": len(changed), "ids": changed, "dry_run": dryRun}
			return errors.Join(append(errs, a.print(result, func(p *page) { p.linef("%s %s", did, count(len(changed), "job")) }))...)
		}),
	}
	addDryRun(cmd, &dryRun)
	return cmd
}

func (c jobChange) rehearse(client *impl.Client, ctx context.Context, id int64) error {
	return checkState(ctx, client, id, c.states...)
}

func checkState(ctx context.Context, client *impl.Client, id int64, states ...impl.State) error {
	job, err := client.Job(ctx, id)
	if err == nil && !slices.Contains(states, job.State) {
		return fmt.Errorf("job %d: %w: it is %s, and must be one of %v", id, impl.ErrWrongState, job.State, states)
	}
	return err
}

// isAboutOneJob reports whether an error leaves the other jobs of a command worth trying.
func isAboutOneJob(err error) bool {
	return errors.Is(err, impl.ErrNotFound) || errors.Is(err, impl.ErrWrongState)
}
