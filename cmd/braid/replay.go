package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/internal/scratchdb"
	"github.com/braid/braid/traces"
)

// runsOfARace is how often a plan that may do something else each time is run.
const runsOfARace = 20

func newReplayCommand(a *app) *cobra.Command {
	var timeline, out string
	var runs int
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Run the plan in a trace file on a throwaway database",
		Long: `Run a trace file's plan on PostgreSQL, drain the queues, and judge the new
history as braid check would. FILE may be - for standard input.

Replay never uses your database. It makes its own, on the server in
BRAID_TEST_DATABASE_URL, else on a local server that it starts, and removes it
at the end.`,
		Example: `  braid replay traces/pass/tlc-KeyOrder.NoBarrier.jsonl
  braid replay plan.jsonl --out recorded.jsonl`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			trace, err := readTrace(cmd, args[0])
			switch {
			case err != nil:
				return err
			case len(trace.Plan) == 0:
				return usagef("%s has no plan to run; braid check judges a history", args[0])
			case runs < 0:
				return usagef("--runs must be positive, not %d", runs)
			case !harness.Repeatable(trace):
				runs = cmp.Or(runs, runsOfARace)
			}
			run, err := replay(cmd.Context(), trace, max(runs, 1))
			if err != nil {
				return err
			}
			if run.OK() && trace.Violates != "" && len(trace.History) > 0 && !harness.Repeatable(trace) {
				run.Unchecked = append(run.Unchecked, "the violation in the file's own history, since this plan can go several ways; braid check judges that")
			}
			if out != "" {
				err = run.Save(out)
			}
			return errors.Join(a.printVerdict(run, timeline), err)
		},
	}
	addTimelineFlag(cmd, &timeline)
	cmd.Flags().StringVar(&out, "out", "", "write the plan and its new history to this `file`")
	cmd.Flags().IntVar(&runs, "runs", 0, "stop after this many passing runs (default 1, or 20 for a plan that can go several ways)")
	return cmd
}

// replay returns the first run that fails, or else the last.
func replay(ctx context.Context, trace *traces.Trace, runs int) (run *harness.Run, err error) {
	url, remove, err := scratchdb.Open(ctx, scratchdb.Local)
	if err != nil {
		return nil, err
	}
	defer remove()
	h, err := harness.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	defer h.Close()
	for range runs {
		if run, err = h.Run(ctx, trace); err != nil || !run.OK() {
			break
		}
	}
	return run, err
}
