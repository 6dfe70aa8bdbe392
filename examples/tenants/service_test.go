package main

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/braid/braid/impl"
)

const (
	ok  = http.StatusOK
	day = 24 * time.Hour
)

var largeTenants = []string{"large-1", "large-2", "large-3", "large-4"}

func TestThreeProcessesOfWhichOneIsKilled(t *testing.T) {
	f := startFleet(t, 3)
	// What is arranged through all three must happen through the two that are left.
	f.arrangeDigests()
	f.arrangeReminders()
	f.settle("the confirmations are sent")

	f.flood()
	f.smallTenantGetsItsTurn()
	f.killOneThatIsSending()
	f.rateIsLimited()
	f.editsAreDebounced()
	f.exportsHaveTheirOwnQueues()

	f.skip(day)
	f.expect("daily", "your digest")
	f.expect("unmuted", "your digest")
	f.expect("shop", "still due")
	f.settle("a day has passed")
	f.skip(day)
	f.expect("daily", "your digest")
	f.expect("unmuted", "your digest")
	f.expect("shop", "postponed")
	f.settle("two days have passed")

	for _, p := range f.alive {
		f.must(p.Process.Signal(syscall.SIGTERM))
		f.must(p.Wait())
	}
	f.gateway.mu.Lock()
	defer f.gateway.mu.Unlock()
	if f.gateway.most != gatewayConnections || f.gateway.mostForTenant != tenantConnections {
		t.Errorf("the gateway had up to %d connections, and %d for one tenant", f.gateway.most, f.gateway.mostForTenant)
	}
	var tables int
	f.must(f.pool.QueryRow(t.Context(), `SELECT count(*) FROM pg_stat_user_tables WHERE schemaname <> 'braid'`).Scan(&tables))
	if tables > 0 || f.count(impl.StateScheduled)+f.count(impl.StateDead) > 0 {
		t.Errorf("the service has %d tables, %d jobs for later and %d dead ones", tables, f.count(impl.StateScheduled), f.count(impl.StateDead))
	}
}

func (f *fleet) arrangeDigests() {
	// Half a day away, which the test's shorter skips do not reach.
	daily := request{Cron: fmt.Sprintf("0 %d * * *", f.now().UTC().Add(day/2+9*time.Hour).Hour()), Zone: "Asia/Tokyo"}
	for _, tenant := range []string{"daily", "muted", "unmuted", "gone"} {
		f.call(ok, tenant, "subscribe", daily)
		f.expect(tenant, "you are subscribed")
	}
	f.call(http.StatusBadRequest, "daily", "subscribe", request{Cron: "0 24 * * *"})
	f.call(ok, "muted", "mute", request{Muted: true})
	f.call(ok, "unmuted", "mute", request{Muted: true})
	f.call(ok, "unmuted", "mute", request{})
	f.call(ok, "gone", "unsubscribe", request{})
	f.call(http.StatusNotFound, "gone", "unsubscribe", request{})
	f.expect("gone", "you are unsubscribed")
}

func (f *fleet) arrangeReminders() {
	remind := func(text string) int64 {
		return f.call(ok, "shop", "remind", request{Text: text, At: f.now().Add(day / 2)})
	}
	paid, due := remind("paid"), remind("still due")
	f.call(ok, "shop", "settle", request{Reminder: paid, Text: "receipt"})
	f.call(http.StatusConflict, "shop", "settle", request{Reminder: paid, Text: "second receipt"})
	f.call(http.StatusBadRequest, "shop", "settle", request{Reminder: due}) // after the cancel, which is rolled back
	f.call(http.StatusBadRequest, "shop", "postpone", request{Reminder: due, At: f.now().Add(9 * day)})
	f.call(http.StatusNotFound, "stranger", "settle", request{Reminder: due, Text: "receipt"})
	f.call(ok, "shop", "postpone", request{Reminder: remind("postponed"), At: f.now().Add(3 * day / 2), Text: "you have another day"})
	f.call(ok, "shop", "hurry", request{Reminder: remind("hurried")})
	f.expect("shop", "receipt", "you have another day", "hurried")
}

func (f *fleet) post(tenant string, messages int) {
	var texts []string
	for n := range messages {
		texts = append(texts, fmt.Sprint("message ", n))
	}
	f.call(ok, tenant, "post", request{Texts: texts})
	f.expect(tenant, texts...)
}

func (f *fleet) awaitOpen(n int) (open []*delivery) {
	f.await(fmt.Sprint(n, " requests are open"), func() bool { _, open = f.gateway.look(); return len(open) >= n })
	return open
}

// flood fills the gateway, which holds its requests. The processes have room for nine.
func (f *fleet) flood() {
	f.gateway.hold(true)
	for i, tenant := range largeTenants {
		f.post(tenant, 40)
		f.awaitOpen(min((i+1)*tenantConnections, gatewayConnections))
	}
}

// smallTenantGetsItsTurn ends one request at a time, so that the order of the next ones is that of their claims.
func (f *fleet) smallTenantGetsItsTurn() {
	f.post("small", 1)
	for range len(largeTenants) + 1 {
		before, open := f.gateway.look()
		close(open[0].answer)
		var all []*delivery
		f.await("the next request comes", func() bool { all, _ = f.gateway.look(); return len(all) > len(before) })
		if all[len(before)].Tenant == "small" {
			return
		}
	}
	f.t.Fatal("the small tenant has waited for more than one turn of each other")
}

func (f *fleet) killOneThatIsSending() {
	open := f.awaitOpen(gatewayConnections)
	victim := open[0].process
	lost := slices.DeleteFunc(open, func(d *delivery) bool { return d.process != victim })
	f.kill(victim)
	f.await("its connections have closed", func() bool { _, open := f.gateway.look(); return len(open) == gatewayConnections-len(lost) })

	// The others send all that they may. A tenant whose places are all the dead process's must wait for the rescue.
	f.gateway.hold(false)
	f.await("the others have sent the rest", func() bool {
		for m := range f.surplus() {
			if len(ofTenant(lost, m.Tenant)) < tenantConnections {
				return false
			}
		}
		return f.count(impl.StateRunning) <= len(lost)
	})

	f.skip(lease)
	for _, d := range lost {
		f.expect(d.Tenant, d.Text)
	}
	f.settle("its jobs are rescued")
	all, _ := f.gateway.look()
	for _, d := range lost {
		if !slices.ContainsFunc(all, func(again *delivery) bool { return again.key == d.key && again.process != victim }) {
			f.t.Errorf("%v did not come again under the key %q", d.Message, d.key)
		}
	}
}

// A busy machine only makes it slower.
func (f *fleet) rateIsLimited() {
	began := time.Now()
	f.post("eager", tenantBurst+tenantPerSecond)
	f.settle("the eager tenant's messages are sent")
	if took := time.Since(began); took < time.Second {
		f.t.Errorf("a second's worth of messages and a burst took %s", took)
	}
}

func (f *fleet) editsAreDebounced() {
	edit := func(text string, then time.Duration) {
		f.call(ok, "shop", "announce", request{Topic: "hours", Text: text})
		f.skip(then)
	}
	edit("open at 8", quietTime/2)
	edit("open at 9", quietTime/2)
	f.settle("the wait has been extended")
	f.skip(quietTime / 2)
	f.expect("shop", "open at 9")
	f.settle("the edits have stopped")

	const edits = int(longestEditing / (quietTime / 2))
	for n := 1; n <= edits; n++ {
		edit(fmt.Sprint("draft ", n), quietTime/2)
	}
	f.expect("shop", fmt.Sprint("draft ", edits))
	f.settle("the edits have gone on for too long")
}

func (f *fleet) exportsHaveTheirOwnQueues() {
	f.must(f.jobs.Pause(f.t.Context(), exportQueues+"tenant-0"))
	for n := range 20 {
		f.call(ok, fmt.Sprint("tenant-", n), "export", request{})
		if n > 0 {
			f.expect(fmt.Sprint("tenant-", n), "your export is ready")
		}
	}
	f.await("all but the paused one are done", func() bool { return len(f.surplus()) == 0 })
	f.must(f.jobs.Resume(f.t.Context(), exportQueues+"tenant-0"))
	f.expect("tenant-0", "your export is ready")
	f.settle("the exports are done")
}
