//go:build faults

package faults

import (
	"maps"
	"strings"
	"testing"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/pgserver"
)

var staying = []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}

// turningSite has jobs that stay ready, in a ring that turns at every step. Its first table is not Braid's.
func turningSite(t *testing.T) (*site, *impl.Client) {
	s := emptySite(t, pgserver.Settings{"autovacuum": "off"})
	s.exec("CREATE TABLE locked_first ()")
	s.install()
	client, _ := s.client()
	must(t, client.SetKeepFinished(t.Context(), 0))
	enqueue(t, client, "stays", staying...)
	enqueue(t, client, "passes", 11)
	workOff(t, client, "passes")
	return s, client
}

// waitingBackup dumps a site or its standby under a name that says nothing. The dump has its snapshot,
// and none of Braid's locks, while meanwhile runs.
func (s *site) waitingBackup(dumped *site, meanwhile func()) *backup {
	blocker := session(s.t, s.adminURL())
	_, err := blocker.Exec(s.t.Context(), "BEGIN; LOCK locked_first")
	must(s.t, err)
	s.flushLog()
	const locks = "SELECT count(*) > 0 FROM pg_locks WHERE relation = 'locked_first'::regclass AND granted = $1"
	dumped.awaitTrue("the lock", locks, true)
	b := dumped.startBackupAs("web")
	dumped.awaitTrue("pg_dump to wait", locks, false)
	meanwhile()
	_, err = blocker.Exec(s.t.Context(), "COMMIT")
	must(s.t, err)
	return b
}

func wantWhole(restored *site) {
	client, _ := restored.client()
	enqueue(restored.t, client, "passes", 12)
	expect(restored.t, client, "stays", staying...)
	expect(restored.t, client, "passes", 12)
	wantFindings(restored.t, client)
}

// A dump takes its snapshot, and waits for a lock while the ring turns. TRUNCATE hides rows even from an older snapshot.
func TestADumpThatWaitsForALockIsWhole(t *testing.T) {
	t.Parallel()
	s, client := turningSite(t)
	wantWhole(s.waitingBackup(s, func() { churn(t, client, turns) }).restoreInto(s.sibling("restored")))
}

// The same on a standby, whose snapshot the primary knows of only by its feedback.
func TestAStandbysDumpThatWaitsForALockIsWhole(t *testing.T) {
	t.Parallel()
	s, client := turningSite(t)
	standby := s.replica(withFeedback)
	s.awaitFeedback()
	wantWhole(s.waitingBackup(standby, func() { churn(t, client, turns) }).restoreInto(s.sibling("restored")))
}

// The same through a replication slot, which then has the feedback in place of the sender.
func TestADumpOfAStandbyWithASlotIsWhole(t *testing.T) {
	t.Parallel()
	s, client := turningSite(t)
	s.exec("SELECT pg_create_physical_replication_slot('standby', true)")
	settings := maps.Clone(withFeedback)
	settings["primary_slot_name"] = "standby"
	standby := s.replica(settings)
	s.awaitTrue("the slot's feedback", "SELECT xmin IS NOT NULL FROM pg_replication_slots")
	wantWhole(s.waitingBackup(standby, func() { churn(t, client, turns) }).restoreInto(s.sibling("restored")))
}

// The same with no feedback, so that the primary cannot know, and prunes.
func TestADumpThatAPruneToreSaysSo(t *testing.T) {
	t.Parallel()
	s, client := turningSite(t)
	restored := s.waitingBackup(s.replica(nil), func() {
		if churn(t, client, turns) == 0 {
			t.Fatal("nothing was pruned, so the run did not test that")
		}
	}).restoreInto(s.sibling("restored"))

	copied, _ := restored.client()
	_, claimErr := copied.Claim(bounded(t), "stays", impl.ClaimOptions{})
	_, enqueueErr := copied.Enqueue(bounded(t), kind("q").New(1))
	for _, err := range []error{claimErr, enqueueErr} {
		if err == nil || !strings.Contains(err.Error(), "accept_copy") {
			t.Errorf("the copy's first use gave %v, want an error that says it is not whole", err)
		}
	}
	wantFindings(t, copied, "torn_copy")
	restored.exec("SELECT braid.accept_copy()")
	wantWorking(t, copied)
}

// A dump of a standby lasts while the ring turns. A prune's lock would stop the replay, and then cancel the dump.
func TestALongDumpOfAStandbySucceeds(t *testing.T) {
	t.Parallel()
	s, client := turningSite(t)
	settings := maps.Clone(withFeedback)
	settings["max_standby_streaming_delay"] = "100ms"
	standby := s.replica(settings)
	s.awaitFeedback()
	churn(t, client, 2)
	standby.awaitReplay(s)

	b := standby.startBackup()
	standby.awaitTrue("pg_dump to lock the ring", "SELECT ("+backupLocks+") > 0")
	for range 3 {
		heard := value[string](s, "SELECT reply_time::text FROM pg_stat_replication")
		await(t, "a second of feedback", func() bool {
			churn(t, client, 1)
			return value[bool](s, "SELECT reply_time > $1::text::timestamptz + '1 s' FROM pg_stat_replication", heard)
		})
	}
	standby.awaitReplay(s)
	wantFindings(t, client) // a standby may take this long
	s.exec("UPDATE braid.slots SET sealed_at = sealed_at - interval '5 minutes'")
	wantFindings(t, client, "slot_locked")
	wantWhole(b.restoreInto(s.sibling("restored")))

	files := value[string](s, ringFiles)
	await(t, "prune to go on after the dump", func() bool {
		churn(t, client, 1)
		return value[string](s, ringFiles) != files
	})
}
