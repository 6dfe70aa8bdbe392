package main

import "testing"

func TestReplaceAndReschedule(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	jobs := func() string {
		return c.query(`SELECT concat_ws(':', state, args, floor(extract(epoch FROM run_at - enqueued_at) / 3600)) FROM braid.jobs ORDER BY id`)
	}
	id := c.enqueue("q", "k", "1", "--unique-key", "a", "--replace", "--delay", "1h")
	r := c.run("enqueue", "q", "k", "2", "--unique-key", "a", "--replace", "--delay", "5h", "--max-wait", "2h")
	r.expect(t, 0, "replaced job "+id)
	equal(t, r.stdout, id+"\n")
	equal(t, jobs(), "scheduled:2:2")
	c.run("enqueue", "q", "k", "--max-wait", "1h").expect(t, exitUsage, "only for a job that replaces")
	equal(t, c.ok("enqueue", "q", "k", "--replace", "--file", c.write("f", "3\n3\n")), "enqueued 1 job\nmade 1 replacement\n")

	c.run("job", "reschedule", id).expect(t, exitUsage, "delay", "run-at")
	c.run("job", "reschedule", id, "--run-at", "soon").expect(t, exitUsage, "must be a time")
	equal(t, c.ok("job", "reschedule", id, "--delay", "7h30m"), "rescheduled 1 job\n")
	equal(t, jobs(), "scheduled:2:7 ready:3:0")
	c.ok("job", "reschedule", id, "--run-at", "2020-01-01T00:00:00Z")
	equal(t, c.ok("work", "q", "--until-empty", "--", "cat"), "3\n2\n")
	c.run("job", "reschedule", id, "--delay", "1h").expect(t, exitFailed, "it is completed")
}
