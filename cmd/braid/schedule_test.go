package main

import (
	"strings"
	"testing"

	"github.com/braid/braid/impl"
)

func (c *cli) schedules(flags ...string) (list []impl.ScheduleInfo) {
	c.t.Helper()
	c.decode(&list, append([]string{"schedule", "list"}, flags...)...)
	return list
}

func TestAnyWorkerFiresAScheduleThatIsSetWhileItRuns(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	contains(t, c.ok("schedule", "list"), "there are no schedules")
	worker := c.start("work", "q", "--", "cat")
	contains(t, c.ok("schedule", "set", "pulse", "* * * * * *", "q", "k", `{"n":1}`), "pulse * * * * * * UTC q k")
	await(t, "a tick's job", func() bool { return strings.Contains(worker.stdout.String(), `{"n":1}`) })

	contains(t, c.ok("schedule", "pause", "pulse"), `"pulse" is paused`)
	contains(t, c.ok("schedule", "set", "pulse", "@every 1s", "q", "k", `{"n":2}`), "- paused")
	c.ok("schedule", "resume", "pulse")
	await(t, "the changed job", func() bool { return strings.Contains(worker.stdout.String(), `{"n":2}`) })
	c.ok("schedule", "delete", "pulse")
	equal(t, strings.TrimSpace(c.ok("schedule", "list", "--json")), "[]")
	for _, verb := range []string{"pause", "resume", "delete"} {
		c.run("schedule", verb, "pulse").expect(t, 1, "no such schedule")
	}
}

func TestScheduleSetAndList(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	c.run("schedule", "set", "n", "61 * * * *", "q", "k").expect(t, 2, "from 0 to 59")
	c.run("schedule", "set", "n", "@daily", "q", "k", "--zone", "Mars/Olympus").expect(t, 2, "no time zone")
	c.run("schedule", "set", "n", "@daily", "q", "k", "{").expect(t, 2, "not valid JSON")
	equal(t, len(c.schedules()), 0)

	contains(t, c.ok("schedule", "set", "nightly", "30 2 * * *", "q", "k", "--zone", "Asia/Kolkata", "--key", "\xff", "--priority", "3",
		"--unique", "--json"), `"key_hex": "ff"`, `"priority": 3`, `"unique": true`)
	equal(t, c.schedules()[0].NextTick.UTC().Format("15:04"), "21:00")

	c.query(`SELECT count(braid.set_schedule('bulk-' || n, '@every 1h', 'q', 'k'))::text FROM generate_series(1, 1001) n`)
	equal(t, len(c.schedules()), 1002)
	equal(t, len(c.schedules("--prefix", "bulk-100")), 3)
	c.query(`UPDATE braid.timetable SET fault = 'no room', listed_by = 'w' WHERE name = 'nightly' RETURNING name`)
	listed := c.ok("schedule", "list", "--failing")
	contains(t, listed, "periodic, failing: no room")
	equal(t, strings.Count(listed, "\n"), 2)
}
