//go:build unix

package drill

import (
	"strings"
	"testing"
	"time"

	"github.com/braid/braid/internal/testdb"
)

func TestMain(m *testing.M) {
	WorkIfAsked()
	testdb.Main(m)
}

// Few accounts put an account's entries close together, where a mistake in their order is likeliest.
func runSmall(t *testing.T, plan Plan, entries int) *Report {
	t.Helper()
	t.Setenv("BRAID_TEST_DATABASE_URL", testdb.URL(t)) // so that the runs share one server
	plan.Entries, plan.Accounts, plan.Lease = entries, 40, time.Second
	var progress strings.Builder
	report, err := Run(t.Context(), plan, &progress)
	t.Log(&progress, report)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestTheLedgerSurvivesTheFullPlan(t *testing.T) {
	report := runSmall(t, Full(), 2000)
	if err := report.Err(); err != nil {
		t.Error(err)
	}
	if report.Failed == 0 || report.LateErrors == 0 || len(report.Shards) <= 8 {
		t.Error("the drill was gentler than its plan")
	}
}

func TestTheAuditFailsWithoutStrictKeys(t *testing.T) {
	report := runSmall(t, Plan{Width: 4, Without: StrictKeys}, 1500)
	if report.Err() == nil || report.OutOfOrder == 0 || report.WrongBalances == 0 || report.Repeated+report.Missing > 0 {
		t.Error("want entries out of order and wrong balances, and nothing else")
	}
}

func TestTheAuditFailsWithoutCompleteTx(t *testing.T) {
	report := runSmall(t, Plan{Width: 4, Without: CompleteTx}, 2000)
	if report.Err() == nil || report.Repeated == 0 || report.WrongBalances == 0 || report.Missing > 0 {
		t.Error("want entries applied twice and wrong balances, and none missing")
	}
}
