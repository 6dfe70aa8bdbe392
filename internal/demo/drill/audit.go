package drill

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/internal/demo/ledger"
)

// Report is what a drill did, and what the database held afterwards.
type Report struct {
	Entries  int     `json:"entries"`
	Accounts int     `json:"accounts"`
	Seconds  float64 `json:"seconds"`
	Shards   []Shard `json:"shards"`

	// These count attempts, as the workers told of them.
	Failed     int64 `json:"failed_attempts"`
	LateErrors int64 `json:"errors_after_commit"`
	Overtaken  int64 `json:"lost_leases"`

	// All of these are 0 in a ledger that is right.
	Missing       int `json:"missing"`
	Repeated      int `json:"repeated"`
	OutOfOrder    int `json:"out_of_order"`
	WrongBalances int `json:"wrong_balances"`
}

// Shard is one shard's part in a drill.
type Shard struct {
	Shard   int   `json:"shard"`
	Applied int   `json:"applied"`
	Lag     int64 `json:"lag"`
}

func (r *run) audit(ctx context.Context, entries []ledger.Entry) (*Report, error) {
	report := &Report{Entries: len(entries), Accounts: r.plan.Accounts, Seconds: time.Since(r.began).Seconds()}
	r.crew.dismiss()
	notes := &r.crew.notes
	report.Failed, report.LateErrors, report.Overtaken = notes[noteFailed].Load(), notes[noteLateError].Load(), notes[noteOvertaken].Load()

	err := r.Pool.QueryRow(ctx, `
		SELECT $1 - count(DISTINCT (account, number)), count(*) - count(DISTINCT (account, number)),
		       count(*) FILTER (WHERE number < previous)
		FROM (SELECT account, number, lag(number) OVER (PARTITION BY account ORDER BY turn) AS previous FROM postings) p`,
		len(entries)).Scan(&report.Missing, &report.Repeated, &report.OutOfOrder)
	if err != nil {
		return nil, err
	}

	rows, _ := r.Pool.Query(ctx, `SELECT cents FROM accounts ORDER BY id`)
	balances, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return nil, err
	}
	for account, cents := range replay(entries, r.plan.Accounts) {
		if balances[account] != cents {
			report.WrongBalances++
		}
	}

	rows, _ = r.Pool.Query(ctx, `
		SELECT enqueue_shard, (SELECT count(*) FROM postings WHERE shard = enqueue_shard), next_seq - claim_seq
		FROM braid.queue_claim_heads JOIN braid.queue_enqueue_heads USING (queue, priority, enqueue_shard)
		ORDER BY enqueue_shard`)
	report.Shards, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Shard])
	return report, err
}

// replay applies the entries one by one, with no queue and no database.
func replay(entries []ledger.Entry, accounts int) []int64 {
	balances := make([]int64, accounts)
	for _, e := range entries {
		balances[e.Account] += balances[e.Account]*e.BasisPoints/10_000 + e.Cents
	}
	return balances
}

// Err returns nil if the ledger is right.
func (r *Report) Err() error {
	if r.Missing+r.Repeated+r.OutOfOrder+r.WrongBalances > 0 {
		return errors.New("the ledger differs from a serial replay")
	}
	return nil
}

func (r *Report) String() string {
	const barLength = 40
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	most := 1
	for _, s := range r.Shards {
		most = max(most, s.Applied)
	}
	fmt.Fprintln(table, "\nSHARD\tLAG\tAPPLIED\t")
	for _, s := range r.Shards {
		fmt.Fprintf(table, "%d\t%d\t%d\t%s\n", s.Shard, s.Lag, s.Applied, strings.Repeat("#", (s.Applied*barLength+most-1)/most))
	}
	fmt.Fprintf(table, "\nIn %.0f s, %d attempts failed, %d more failed after their commit, and %d lost their lease.\n",
		r.Seconds, r.Failed, r.LateErrors, r.Overtaken)
	fmt.Fprintf(table, "\nChecked from the database:\n")
	fmt.Fprintf(table, "  entries applied\t%d of %d\n", r.Entries-r.Missing, r.Entries)
	fmt.Fprintf(table, "  applied twice\t%d\n", r.Repeated)
	fmt.Fprintf(table, "  applied out of order\t%d\n", r.OutOfOrder)
	fmt.Fprintf(table, "  balances equal to a serial replay\t%d of %d\n", r.Accounts-r.WrongBalances, r.Accounts)
	if r.Err() == nil {
		fmt.Fprintf(table, "\nEvery job ran, and took effect once and in its account's order.\n")
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return out.String()
}
