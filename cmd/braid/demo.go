package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/demo/drill"
)

func newDemoCommand(a *app) *cobra.Command {
	plan := drill.Demo()
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a ledger through failures, on a throwaway database",
		Long: `Post ledger entries from 16 producers and apply them in three worker processes,
while attempts fail, one worker is frozen, one is killed and the width is
lowered. Then check from the database that each took effect once, in order.

The demo never uses your database. It makes its own, on the server in
BRAID_TEST_DATABASE_URL, else on a local server that it starts, and removes it
at the end.`,
		Example: `  braid demo
  braid demo --entries 10000`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := plan.Validate(); err != nil {
				return usageError{err}
			}
			report, err := drill.Run(cmd.Context(), plan, a.stderr)
			if err != nil {
				return err
			}
			return errors.Join(a.print(report, func(p *page) { p.text(report.String()) }), report.Err())
		},
	}
	cmd.Flags().IntVar(&plan.Entries, "entries", plan.Entries, "how many entries to post")
	cmd.Flags().IntVar(&plan.Accounts, "accounts", plan.Accounts, "how many accounts they go to")
	return cmd
}
