// Ledger applies order-sensitive entries to accounts through worker processes that fail, die and
// freeze while the queue's width changes, and then compares every balance with a serial replay.
//
// The code to learn from is internal/demo/ledger/ledger.go, which braid demo shares.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/braid/braid/internal/demo/drill"
)

func main() {
	drill.WorkIfAsked()

	plan := drill.Full()
	flag.IntVar(&plan.Entries, "entries", plan.Entries, "how many entries to post")
	flag.IntVar(&plan.Accounts, "accounts", plan.Accounts, "how many accounts they go to")
	flag.StringVar((*string)(&plan.Without), "without", "", "drop a `defence`, strict-keys or complete-tx, and watch the audit fail")
	flag.Parse()
	exitOn(plan.Validate(), 2)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, err := drill.Run(ctx, plan, os.Stderr)
	exitOn(err, 1)
	fmt.Print(report)
	exitOn(report.Err(), 1)
}

func exitOn(err error, status int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "ledger:", err)
		os.Exit(status)
	}
}
