package enginetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestABusyQueueIsRationedAndSilencesNoQuietOne(t *testing.T) {
	const commits, burst, perSecond = 500, 10, 100
	f := stillFixture(t)
	listener, err := pgx.ConnectConfig(f.ctx, f.pool.Config().ConnConfig)
	f.must(err)
	defer listener.Close(f.ctx)
	_, err = listener.Exec(f.ctx, `LISTEN `+queryOne[string](f, `SELECT braid.channel()`))
	f.must(err)
	quiet := queryOne[string](f, `SELECT name FROM generate_series(1, 1000) n, concat('quiet-', n) name
		WHERE braid.wake_bucket(braid.queue_id(name)) = braid.wake_bucket(braid.queue_id('busy')) LIMIT 1`)

	start := time.Now()
	f.exec(fmt.Sprintf(`DO $$ BEGIN
		  FOR n IN 1..%d LOOP PERFORM braid.enqueue('busy', 'k'); COMMIT; END LOOP;
		  PERFORM braid.enqueue('%s', 'k');
		END $$`, commits, quiet))
	allowed := burst + 1 + int(time.Since(start).Seconds()*perSecond)
	f.exec(`SELECT pg_notify(braid.channel(), 'end')`)

	heard := map[string]int{}
	for heard["end"] == 0 {
		notification, err := listener.WaitForNotification(f.impatient().ctx)
		f.must(err)
		heard[notification.Payload]++
	}
	wantEqual(f, "notifications of the quiet queue", heard["q"+quiet], 1)
	if busy := heard["qbusy"]; busy < burst || busy > allowed {
		t.Errorf("%d commits notified %d times, want %d to %d", commits, busy, burst, allowed)
	}
}
