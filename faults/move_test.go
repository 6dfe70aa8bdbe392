//go:build faults

package faults

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// A move is work that begins in one cluster and ends in a copy. Each job number goes to two queues
// in one transaction: "lane" has a single lane, and "key" a single key, which changes shards with the width.
type move struct {
	t     *testing.T
	site  *site
	braid *impl.Client
	ids   map[int64]bool
	// The source's transactions of jobs 3 and 4, whose ids come up again in a copy that is behind.
	slowXid, freshXid int64
}

var movedQueues = []string{"lane", "key"}

// xidLead is more transaction ids than it takes to make a copy.
const xidLead = 3000

func newMove(source *site) *move {
	source.install()
	m := &move{t: source.t, ids: map[int64]bool{}}
	m.use(source)
	m.enqueue(0)
	m.expect(0)
	return m
}

// fill leaves job 2 with a place, 3 in a slow commit that a bookmark has passed, and 4 and 5 unseen.
func (m *move) fill(target *site) {
	s := m.site
	s.spendXids(target.nextXid() + xidLead)

	slow := s.begin(pgx.ReadCommitted)
	m.slowXid = m.xid(slow)
	m.stamp(slow, 3)
	m.enqueue(1)
	m.enqueue(2)
	m.expectNext(1)
	must(m.t, slow.Commit(m.t.Context()))

	m.widen(7)
	fresh := s.begin(pgx.ReadCommitted)
	m.freshXid = m.xid(fresh)
	m.commit(fresh, 4)
	m.enqueue(5)
}

// finish gives the copy new work and drains it. Whoever comes first has to repair the sequences.
func (m *move) finish(target *site, first role, ahead bool) {
	t := m.t
	m.wantUnplaced(target)
	m.use(target)
	if ahead != (target.nextXid() > m.slowXid) {
		t.Fatalf("the copy is at transaction %d, and the slow commit was %d", target.nextXid(), m.slowXid)
	}
	slow, fresh := m.beginFrom(m.slowXid), m.beginFrom(m.freshXid)
	if !ahead && (m.xid(slow) != m.slowXid || m.xid(fresh) != m.freshXid) {
		t.Fatal("the source's transaction ids did not come up again, so the run did not test that")
	}

	left := []int64{2, 3, 4, 5, 6, 7}
	if first == claimer {
		m.expectNext(2)
		left = left[1:]
	}
	m.commit(fresh, 6)
	m.widen(5)
	m.stamp(slow, 8)
	m.enqueue(7)
	m.expect(left...)
	must(t, slow.Commit(t.Context()))
	m.enqueue(9)

	must(t, m.braid.SetKeepFinished(t.Context(), 0))
	if churn(t, m.braid, turns) == 0 {
		t.Error("nothing was pruned")
	}
	m.expect(8, 9)
}

func (m *move) wantUnplaced(s *site) {
	unplaced := value[string](s, `SELECT format('%s late, %s fresh', count(*) FILTER (WHERE a.stamp <= b.stamp), count(*) FILTER (WHERE a.stamp > b.stamp))
		FROM braid.arrivals a, LATERAL (SELECT stamp FROM braid.bookmarks WHERE lane_group = a.lane_group ORDER BY number DESC LIMIT 1) b
		WHERE a.pack NOT IN (SELECT pack FROM braid.ranges)`)
	if want := "2 late, 4 fresh"; unplaced != want {
		m.t.Fatalf("the copy's arrivals with no place are %s, want %s", unplaced, want)
	}
}

func (m *move) use(s *site) {
	m.site = s
	m.braid, _ = s.client()
}

func (m *move) widen(width int) { must(m.t, m.braid.SetShards(bounded(m.t), "key", width)) }

func (m *move) enqueue(number int64) {
	m.note(m.braid.Enqueue(bounded(m.t), keyed("lane", number), keyed("key", number)))
}

// stamp takes tx as far as a commit that is slow to end.
func (m *move) stamp(tx pgx.Tx, number int64) {
	m.note(m.braid.EnqueueTx(bounded(m.t), tx, keyed("lane", number), keyed("key", number)))
	_, err := tx.Exec(bounded(m.t), "SET CONSTRAINTS ALL IMMEDIATE")
	must(m.t, err)
}

func (m *move) commit(tx pgx.Tx, number int64) {
	m.stamp(tx, number)
	must(m.t, tx.Commit(bounded(m.t)))
}

func (m *move) note(jobs []impl.Enqueued, err error) {
	must(m.t, err)
	for _, job := range jobs {
		if m.ids[job.ID] {
			m.t.Errorf("id %d was given out twice", job.ID)
		}
		m.ids[job.ID] = true
	}
}

func (m *move) expect(numbers ...int64) {
	m.t.Helper()
	for _, queue := range movedQueues {
		expect(m.t, m.braid, queue, numbers...)
	}
}

// expectNext runs one job of each queue, which gives places to all that have committed.
func (m *move) expectNext(number int64) {
	m.t.Helper()
	for _, queue := range movedQueues {
		jobs := claim(m.t, m.braid, queue, 1)
		if len(jobs) != 1 || string(jobs[0].Args) != fmt.Sprint(number) {
			m.t.Fatalf("queue %q did not give job %d next", queue, number)
		}
		must(m.t, m.braid.Complete(bounded(m.t), jobs[0].Lease))
	}
}

// beginFrom begins a transaction with the given id, or the next if the cluster is past it.
func (m *move) beginFrom(xid int64) pgx.Tx {
	m.site.spendXids(xid)
	tx := m.site.begin(pgx.ReadCommitted)
	m.xid(tx)
	return tx
}

func (m *move) xid(tx pgx.Tx) (xid int64) {
	must(m.t, tx.QueryRow(m.t.Context(), "SELECT txid_current()").Scan(&xid))
	return xid
}

// nextXid takes no id itself: the age of an id is counted from the next.
func (s *site) nextXid() int64 { return value[int64](s, "SELECT 3 + age('3'::xid)") }

// spendXids takes every transaction id below next.
func (s *site) spendXids(next int64) {
	s.exec(fmt.Sprintf("DO $$ BEGIN FOR i IN %d..%d LOOP PERFORM txid_current(); ROLLBACK; END LOOP; END $$", s.nextXid(), next-1))
}
