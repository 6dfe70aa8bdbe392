package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/braid/braid/internal/check/tlc"
)

//go:embed testdata/watch_locks.sql
var watchLocksSQL string

// request is one of LockOrder's.
type request struct {
	Lock          string
	Shared, Waits bool
}

func (r request) String() string {
	switch {
	case !r.Waits:
		return "Try(" + r.Lock + ")"
	case r.Shared:
		return "Share(" + r.Lock + ")"
	default:
		return "Lock(" + r.Lock + ")"
	}
}

// programs reads LockOrder's lists. PostgreSQL takes table locks by itself, so
// they are not reported; the workload shows that prune does not wait for one.
func programs(t *testing.T) map[string][]request {
	t.Helper()
	_, r := check(t, "LockOrder.Pairs")
	printed, err := tlc.Parse(strings.Join(r.Printed, ""))
	if err != nil {
		t.Fatal(err)
	}
	all, lists := printed.(tlc.Record), map[string][]request{}
	for kind := range all {
		for _, item := range all.Items(kind) {
			r := item.(tlc.Record)
			if lock := r["lock"].(string); !strings.HasPrefix(lock, "table ") {
				lists[kind] = append(lists[kind], request{lock, r["shared"] == true, r["waits"] == true})
			}
		}
	}
	return lists
}

type transaction struct {
	step     string
	requests []request
	advisory map[string]bool
}

// recorder collects the reports of watch_locks.sql.
type recorder struct {
	mu       sync.Mutex
	step     string
	byID     map[string]*transaction
	problems []string
}

func (r *recorder) begin(step string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.step = step
}

func (r *recorder) notice(_ *pgconn.PgConn, n *pgconn.Notice) {
	var report struct {
		request
		Tx, Key string
		Held    int
	}
	if n.SeverityUnlocalized != "INFO" || json.Unmarshal([]byte(n.Message), &report) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	tx := r.byID[report.Tx]
	if tx == nil {
		tx = &transaction{step: r.step, advisory: map[string]bool{}}
		r.byID[report.Tx] = tx
	}
	if report.Held > len(tx.advisory) {
		r.problems = append(r.problems, fmt.Sprintf("%s: pg_locks shows a lock besides %v", tx.step, tx.requests))
	}
	if report.Key != "" {
		tx.advisory[fmt.Sprint(report.Key, report.Shared)] = true
	}
	// Asking again for a lock that is held takes nothing.
	if !slices.ContainsFunc(tx.requests, func(o request) bool { return o.Lock == report.Lock && (report.Shared || !o.Shared) }) {
		tx.requests = append(tx.requests, report.request)
	}
}

// differences holds the transactions against the lists, both ways: each is part
// of some list, and each list is the whole of some transaction.
func (r *recorder) differences(lists map[string][]request) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	problems, unseen := slices.Clone(r.problems), maps.Clone(lists)
	for _, tx := range r.byID {
		if !slices.ContainsFunc(slices.Collect(maps.Values(lists)), tx.partOf) {
			problems = append(problems, fmt.Sprintf("%s takes %v, which LockOrder does not have", tx.step, tx.requests))
		}
		maps.DeleteFunc(unseen, func(_ string, list []request) bool { return slices.Equal(list, tx.requests) })
	}
	for kind, list := range unseen {
		problems = append(problems, fmt.Sprintf("no transaction takes LockOrder's %s: %v", kind, list))
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}

// partOf reports whether a list has the transaction's requests, in order. A try
// is safe wherever a wait is.
func (tx *transaction) partOf(list []request) bool {
	// Only a caller who changes a job may ask for the gate or a queue.
	if change := (request{Lock: "change", Waits: true}); slices.Contains(list, change) && !slices.Contains(tx.requests, change) {
		return false
	}
	rest := tx.requests
	for _, want := range list {
		if len(rest) > 0 && rest[0].Lock == want.Lock && rest[0].Shared == want.Shared && (want.Waits || !rest[0].Waits) {
			rest = rest[1:]
		}
	}
	return len(rest) == 0
}

func TestRealLocksAreTheSpecs(t *testing.T) {
	t.Parallel()
	w := newWorkload(t)
	w.run()
	if differences := w.differences(programs(t)); len(differences) > 0 {
		t.Error(strings.Join(differences, "\n"))
	}
}

func TestPlantedLocksAreNotTheSpecs(t *testing.T) {
	t.Parallel()
	lists := programs(t)
	for _, tc := range []struct{ name, function, right, wrong, want string }{
		{"queues in another order", "free_keys", "ORDER BY 1", "ORDER BY 1 DESC", "Lock(queue 2) Lock(queue 1)"},
		{"a lock in the commit", "stamp", "RETURN NULL;", "PERFORM braid.lock_places(braid.lane_queue(NEW.lane)); RETURN NULL;", "callers takes"},
		{"no gate", "extend", "PERFORM braid.enter_gate();", "", "no transaction takes LockOrder's Extend"},
		{"rescue waits", "rescue", "'20ms'", "'0'", "rescue takes"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			w := newWorkload(t)
			w.plant(tc.function, tc.right, tc.wrong)
			w.run()
			got := strings.Join(w.differences(lists), "\n")
			if !strings.Contains(got, tc.want) {
				t.Errorf("want %q, got:\n%s", tc.want, got)
			}
			t.Logf("%d transactions, %d lists", len(w.byID), len(lists))
		})
	}
}
