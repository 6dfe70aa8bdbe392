package enginetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/braid/braid/impl"
)

// clockFixture is a stillFixture at a quarter past noon on 2030-01-01.
func clockFixture(t *testing.T) *fixture {
	f := stillFixture(t)
	f.setTime("12:15")
	return f
}

func (f *fixture) setTime(clock string) { f.setClock("2030-01-01T" + clock + ":00Z") }

func hourly(name string, n int) impl.Schedule {
	return impl.Schedule{Name: name, Cron: "@hourly", Job: numbered(n, "")}
}

func (f *fixture) setSchedules(schedules ...impl.Schedule) {
	f.t.Helper()
	for _, s := range schedules {
		f.must(f.SetSchedule(f.ctx, s))
	}
}

func (f *fixture) schedules(filter impl.ScheduleFilter) (names []string) {
	f.t.Helper()
	page, err := f.Schedules(f.ctx, filter)
	f.must(err)
	for _, s := range page {
		names = append(names, s.Name)
	}
	return names
}

func (f *fixture) scheduleNamed(name string) impl.ScheduleInfo {
	f.t.Helper()
	page, err := f.Schedules(f.ctx, impl.ScheduleFilter{Prefix: name, Limit: 1})
	f.must(err)
	wantEqual(f, "schedules named "+name, len(page), 1)
	return page[0]
}

// takeTicks completes the ready jobs of "q", and returns them as their numbers and ticks, such as 1@13:00.
func (f *fixture) takeTicks() (ticks []string) {
	f.t.Helper()
	for _, job := range f.consume("q", 1000) {
		ticks = append(ticks, string(job.Args)+"@"+instant(f.t, job.Metadata["tick"]).Format("15:04"))
	}
	slices.Sort(ticks)
	return ticks
}

func (f *fixture) wantFired(clock string, want ...string) {
	f.t.Helper()
	f.setTime(clock)
	f.impatient().maintain()
	wantEqual(f, "fired at "+clock, f.takeTicks(), want)
}

// A scheduler is one of the ways to change schedules. end commits or rolls back, if there is a transaction.
type scheduler struct {
	set                   func(impl.Schedule) error
	pause, resume, delete func(name string) error
	end                   func(commit bool)
}

func byName[Tx any](f *fixture, tx Tx, call func(context.Context, Tx, string) error) func(string) error {
	return func(name string) error { return call(f.ctx, tx, name) }
}

func endPgx(f *fixture, tx pgx.Tx) func(bool) {
	return func(commit bool) {
		f.must(map[bool]func(context.Context) error{true: tx.Commit, false: tx.Rollback}[commit](f.ctx))
	}
}

var schedulers = map[string]func(f *fixture) scheduler{
	"pgx": func(f *fixture) scheduler {
		tx := f.begin(pgx.RepeatableRead)
		return scheduler{
			func(s impl.Schedule) error { return f.SetScheduleTx(f.ctx, tx, s) },
			byName(f, tx, f.PauseScheduleTx), byName(f, tx, f.ResumeScheduleTx), byName(f, tx, f.DeleteScheduleTx), endPgx(f, tx),
		}
	},
	"database/sql": func(f *fixture) scheduler {
		db := stdlib.OpenDBFromPool(f.pool)
		tx, err := db.BeginTx(f.ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		f.must(err)
		c, err := impl.New(nil)
		f.must(err)
		return scheduler{
			func(s impl.Schedule) error { return c.SetScheduleSQLTx(f.ctx, tx, s) },
			byName[impl.SQLTx](f, tx, c.PauseScheduleSQLTx), byName[impl.SQLTx](f, tx, c.ResumeScheduleSQLTx), byName[impl.SQLTx](f, tx, c.DeleteScheduleSQLTx),
			func(commit bool) {
				f.must(errors.Join(map[bool]func() error{true: tx.Commit, false: tx.Rollback}[commit](), db.Close()))
			},
		}
	},
	"SQL": func(f *fixture) scheduler {
		tx := f.begin(pgx.ReadCommitted)
		call := func(function string) func(string) error {
			return func(name string) error {
				var found bool
				if err := tx.QueryRow(f.ctx, `SELECT braid.`+function+`($1)`, name).Scan(&found); err != nil || found {
					return err
				}
				return impl.ErrNotFound
			}
		}
		return scheduler{func(s impl.Schedule) error {
			_, err := tx.Exec(f.ctx, `SELECT braid.set_schedule($1, $2, $3, $4, $5)`, s.Name, s.Cron, s.Job.Queue, s.Job.Kind, s.Job.Args)
			return err
		}, call("pause_schedule"), call("resume_schedule"), call("delete_schedule"), endPgx(f, tx)}
	},
}

func TestSchedulesChangeWithTheCallersTransaction(t *testing.T) {
	for name, begin := range schedulers {
		t.Run(name, func(t *testing.T) {
			f := clockFixture(t)
			f.setSchedules(hourly("changed", 1), hourly("paused", 2), hourly("resumed", 3), hourly("deleted", 4), hourly("untouched", 5))
			f.must(f.PauseSchedule(f.ctx, "resumed"))
			changeAll := func() scheduler {
				s := begin(f)
				f.must(errors.Join(s.set(hourly("changed", 6)), s.set(hourly("new", 7)), s.pause("paused"), s.resume("resumed"), s.delete("deleted")))
				for _, change := range []func(string) error{s.pause, s.resume, s.delete} {
					f.wantErr(change("unknown"), impl.ErrNotFound)
				}
				return s
			}

			s := changeAll()
			f.wantFired("13:00", "5@13:00") // an open transaction holds up only its own schedules
			s.end(false)
			f.wantFired("13:01", "1@13:00", "2@13:00", "4@13:00")
			changeAll().end(true)
			f.wantFired("13:59")
			f.wantFired("14:00", "3@14:00", "5@14:00", "6@14:00", "7@14:00")
		})
	}
}

func TestTickOnceThroughChangesAndPauses(t *testing.T) {
	f := clockFixture(t)
	at := func(cron, zone string, n int) {
		f.setSchedules(impl.Schedule{Name: "s", Cron: cron, Zone: zone, Job: numbered(n, "")})
	}
	at("0 13 * * *", "", 1)
	f.wantFired("12:59")
	f.wantFired("13:00", "1@13:00")
	f.wantFired("13:00")

	f.setTime("15:00")
	at("0 14 * * *", "", 1) // a later hour that has passed
	f.wantFired("15:00")
	at("0 14 * * *", "-02:00", 1)
	f.wantFired("16:00", "1@16:00")

	at("@hourly", "", 1)
	f.setTime("17:30")
	at("@hourly", "UTC", 2) // the same times, so the tick stays owed
	f.must(f.ResumeSchedule(f.ctx, "s"))
	f.wantFired("17:30", "2@17:00")

	f.setTime("18:30")
	f.must(f.PauseSchedule(f.ctx, "s"))
	at("0 * * * *", "", 3)
	wantEqual(f, "paused, with no next tick", f.scheduleNamed("s").Paused && f.scheduleNamed("s").NextTick.IsZero(), true)
	f.wantFired("19:30")
	f.must(f.ResumeSchedule(f.ctx, "s"))
	f.wantFired("19:30")
	f.wantFired("22:10", "3@22:00") // one job for an outage

	f.setTime("20:30") // the clock is set back
	at("@hourly", "", 4)
	f.wantFired("22:30")
	f.wantFired("23:00", "4@23:00")
	f.must(f.DeleteSchedule(f.ctx, "s"))
	wantEqual(f, "schedules", f.schedules(impl.ScheduleFilter{}), nil)
}

func TestTickOnceWhenAChangeWaitsForTheFiring(t *testing.T) {
	for name, change := range map[string]func(*fixture) error{
		"set": func(f *fixture) error { return f.SetSchedule(f.ctx, hourly("s", 1)) },
		"move": func(f *fixture) error {
			return f.SetSchedule(f.ctx, impl.Schedule{Name: "s", Cron: "0 * * * *", Job: numbered(1, "")})
		},
		"pause": func(f *fixture) error { return errors.Join(f.PauseSchedule(f.ctx, "s"), f.ResumeSchedule(f.ctx, "s")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := clockFixture(t)
			f.setSchedules(hourly("s", 1))
			f.setTime("13:00")
			resume := f.breakpoint("AFTER INSERT ON braid.packs FOR EACH ROW")
			fired := f.spawn(func() error { _, err := f.Maintain(f.ctx); return err })
			f.awaitBlocked(1)
			other := f.reconnect(nil)
			other.wantFired("13:00")
			changed := f.spawn(func() error { return change(other) })
			f.awaitBlocked(2)
			resume()
			f.must(errors.Join(fired(), changed()))
			f.wantFired("13:00", "1@13:00")
			f.wantFired("14:00", "1@14:00")
		})
	}
}

func TestAResumeThatWaitsStartsFromTheEndOfItsWait(t *testing.T) {
	f := clockFixture(t)
	f.setSchedules(hourly("s", 1))
	tx := f.begin(pgx.ReadCommitted)
	f.must(f.PauseScheduleTx(f.ctx, tx, "s"))
	resumed := f.spawn(func() error { return f.ResumeSchedule(f.ctx, "s") })
	f.awaitBlocked(1)
	f.setTime("13:30")
	f.must(errors.Join(tx.Commit(f.ctx), resumed()))
	f.wantFired("13:30")
	f.wantFired("14:00", "1@14:00")
}

func TestSchedulesThatAreDueTogetherKeepTheirOwnTimes(t *testing.T) {
	f := clockFixture(t)
	f.setSchedules(hourly("a", 1), impl.Schedule{Name: "b", Cron: "0 13 * * *", Job: numbered(2, "")},
		impl.Schedule{Name: "c", Cron: "0 13,15 * * *", Job: numbered(3, "")},
		impl.Schedule{Name: "d", Cron: "0 13,15 * * *", Zone: "+02:00", Job: numbered(4, "")})
	f.wantFired("16:00", "1@16:00", "2@13:00", "3@15:00", "4@13:00")
}

func TestWorkersFireEachTickOfAStoredScheduleOnce(t *testing.T) {
	f := stillFixture(t)
	f.setClock("2030-01-01T00:00:00.99Z") // each worker looks again at once
	for range 3 {
		f.reconnect(nil).work(eager, impl.HandleQueue("other", func(context.Context, *impl.RawJob) error { return nil }))
	}
	const schedules = 120
	f.exec(`SELECT braid.set_schedule(n::text, '* * * * * *', 'q', 'k', to_json(n)) FROM generate_series(1, $1::integer) n`, schedules)
	for second := int64(1); second <= 3; second++ {
		f.passTime(time.Second)
		f.awaitCount("q", impl.StateReady, second*schedules)
	}
	wantEqual(f, "different ticks", queryOne[int](f, `SELECT count(DISTINCT (args::text, metadata)) FROM braid.jobs`), 3*schedules)
}

func TestAWorkerSleepsUntilTheNextTick(t *testing.T) {
	f := clockFixture(t)
	f.setSchedules(hourly("later", 1), impl.Schedule{Name: "sooner", Cron: "30 * * * *", Job: numbered(2, "")})
	f.drain(listing(impl.Periodic{Name: "listed", Schedule: "20 * * * *", Job: numbered(3, "")}))
	for _, c := range []struct{ clock, listed, want string }{
		{"12:15", "{}", "(f,900000000)"}, {"12:15", "{listed}", "(f,300000000)"}, {"12:20", "{}", "(f,600000000)"},
		{"12:20", "{listed}", "(t,600000000)"}, {"12:30", "{}", "(t,1800000000)"},
	} {
		f.setTime(c.clock)
		wantEqual(f, fmt.Sprint(c), queryOne[string](f, `SELECT braid.next_firing($1::text::text[])::text`, c.listed), c.want)
	}
}

func TestAScheduleGivesItsJobEveryOption(t *testing.T) {
	f := clockFixture(t)
	f.setWidth(8)
	key := keyOn(5, 8)
	f.setSchedules(impl.Schedule{Name: "go", Cron: "@hourly", Zone: "Europe/Berlin", Job: impl.NewJob{
		Queue: "q", Kind: "k", Args: []byte(`{"a": "\u0000"}`), Key: key, Priority: 3, MaxAttempts: 4, Timeout: time.Minute, Delay: time.Second,
		Metadata: map[string]string{"m": "é"},
	}})
	f.exec(`SELECT braid.set_schedule('sql', '@hourly', 'q', 'k', '{"a": "\u0000"}', zone => 'Europe/Berlin', ordering_key => $1, priority => 3,
		max_attempts => 4, timeout => '1 minute', delay => '1 second', metadata => '{"m": "é"}')`, key)
	f.wantFired("13:00")
	f.passTime(time.Second)
	f.maintain()
	jobs := f.claim(10)
	wantEqual(f, "jobs", len(jobs), 2)
	for i, name := range []string{"go", "sql"} {
		got, job := f.scheduleNamed(name), jobs[i]
		got.LastTick, got.NextTick = got.LastTick.UTC(), got.NextTick.UTC()
		wantEqual(f, name, got, impl.ScheduleInfo{
			Name: name, Cron: "@hourly", Zone: "Europe/Berlin", LastTick: instant(t, "2030-01-01T13:00:00Z"), NextTick: instant(t, "2030-01-01T14:00:00Z"),
			LastJob: job.ID, Queue: "q", Kind: "k", Args: []byte(`{"a": "\u0000"}`), Key: key, Priority: 3, MaxAttempts: 4, Timeout: time.Minute,
			Delay: time.Second, Metadata: map[string]string{"m": "é"},
		})
		wantEqual(f, name+"'s job", *job, impl.RawJob{Args: got.Args, JobMeta: impl.JobMeta{
			ID: job.ID, Queue: "q", Kind: "k", Key: key, Priority: 3, Shard: 5, LaneSeq: job.LaneSeq, Attempt: 1, MaxAttempts: 4, Timeout: time.Minute,
			Metadata: map[string]string{"m": "é", "tick": "2030-01-01T13:00:00Z"}, Lease: job.Lease,
		}})
	}
}

func uniqueHourly(name string, n int) impl.Schedule {
	s := hourly(name, n)
	s.Job.Unique = &impl.Unique{UntilEnded: true}
	return s
}

func TestAUniqueJobSkipsTheTicksThatItOverlaps(t *testing.T) {
	f := clockFixture(t)
	f.setSchedules(uniqueHourly("s", 1))
	f.wantFired("13:00", "1@13:00")
	id := f.enqueue(uniqueHourly("", 1).Job)[0].ID
	f.setTime("14:00")
	f.maintain()
	wantEqual(f, "the schedule", []any{f.scheduleNamed("s").LastJob, f.scheduleNamed("s").Unique}, []any{id, true})
	f.complete(f.wantClaim(1)...)
	f.wantFired("14:30")
	f.wantFired("15:00", "1@15:00")
}

func TestAScheduleFromSQLIsUniqueAsOneFromGo(t *testing.T) {
	f := clockFixture(t)
	cases := map[string]impl.Unique{
		`unique_key => 'u'`: {Key: "u"}, `unique_key => '', unique_until_ended => true`: {UntilEnded: true},
		`unique_key => 'u', unique_period => '24 hours'`:           {Key: "u", Period: 24 * time.Hour},
		`unique_key => 'u', replace => true, max_wait => '1 hour'`: {Key: "u", Replace: true, MaxWait: time.Hour},
	}
	stored := func(name string) string {
		return queryOne[string](f, `SELECT concat_ws(' ', options, u -> 'digest', (u ->> 'period')::interval, (u -> 'replace')::boolean IS TRUE, (u ->> 'max_wait')::interval)
			FROM braid.timetable, jsonb_extract_path(conditions, 'unique', '0') u WHERE name = $1`, name)
	}
	for options, unique := range cases {
		s := hourly("go", 1)
		s.Job.Unique = &unique
		f.setSchedules(s)
		f.exec(`SELECT braid.set_schedule('sql', '@hourly', 'q', 'k', to_jsonb(1), ` + options + `)`)
		wantEqual(f, options, stored("sql"), stored("go"))
	}
	f.wantFired("13:00", "1@13:00")
}

func TestABadScheduleIsRefusedWhenItIsSet(t *testing.T) {
	f := clockFixture(t)
	f.setStrict(true)
	f.setSchedules(hourly("s", 1))
	before := f.scheduleNamed("s")
	refused := func(cause string, change func(*impl.Schedule)) {
		t.Helper()
		s := hourly("s", 2)
		change(&s)
		if err := f.SetSchedule(f.ctx, s); !errors.Is(err, impl.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q in %q: got %v, want ErrInvalid about %q", s.Cron, s.Zone, err, cause)
		}
	}
	for cron, cause := range badCrons {
		refused(cause, func(s *impl.Schedule) { s.Cron = cron })
	}
	for _, zone := range badZones {
		refused("no time zone", func(s *impl.Schedule) { s.Zone = zone })
	}
	refused("NUL", func(s *impl.Schedule) { s.Cron = "@daily\x00" })
	refused("UTF-8", func(s *impl.Schedule) { s.Zone = "\xff" })
	refused("name is empty", func(s *impl.Schedule) { s.Name = "" })
	refused("JSON", func(s *impl.Schedule) { s.Job.Args = []byte("{") })
	refused("priority", func(s *impl.Schedule) { s.Job.Priority = 5 })
	refused("strict", func(s *impl.Schedule) { s.Job.Key, s.Job.Priority = "key", 1 })
	refused("RunAt", func(s *impl.Schedule) { s.Job.RunAt = time.Now() })
	f.wantErr(f.PauseSchedule(f.ctx, "\x00"), impl.ErrInvalid)

	for arguments, cause := range map[string]string{
		`NULL, '@daily', 'q', 'k'`: "schedule's name", `'s', NULL, 'q', 'k'`: "must be text", `'s', '* *', 'q', 'k'`: "5 fields",
		`'s', '@daily', '', 'k'`: "queue name", `'s', '@daily', 'q', NULL`: "kind name", `'s', '@daily', 'q', 'k', NULL::json`: "not SQL NULL",
		`zone => 'UTC+3'`: "no time zone", `priority => 0`: "1 to 4", `priority => 5`: "1 to 4", `priority => 1, ordering_key => 'key'`: "strict",
		`ordering_key => repeat('k', 1025)`: "1024", `max_attempts => 0`: "1 to 1000000", `max_attempts => 1000001`: "1 to 1000000",
		`timeout => '0'`: "positive", `timeout => '101 years'`: "100 years", `delay => '-1s'`: "from 0", `delay => '101 years'`: "100 years",
		`metadata => '{"n": 1}'`: "strings", `unique_until_ended => true`: "unique_key", `replace => true`: "unique_key",
		`unique_period => '1h'`: "unique_key", `max_wait => '1h'`: "unique_key",
	} {
		if strings.Contains(arguments, "=>") {
			arguments = `'s', '@daily', 'q', 'k', ` + arguments
		}
		_, err := f.pool.Exec(f.ctx, `SELECT braid.set_schedule(`+arguments+`)`)
		if f.wantCode(err, "22023"); !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want an error about %q", arguments, err, cause)
		}
	}
	wantEqual(f, "the schedule", f.scheduleNamed("s"), before)

	f.exec(`SELECT braid.set_schedule('most', rpad('@every 864000h', 1024), 'q', 'k', zone => NULL, priority => NULL, ordering_key => repeat('k', 1024),
		max_attempts => 1000000, timeout => '100 years', delay => '100 years')`)
	f.exec(`SELECT braid.set_schedule('least', '@every 1s', 'q', 'k', priority => 1, max_attempts => 1, timeout => '1 microsecond', delay => '0')`)
}

func TestSchedulesWorkInAnySchemaSessionAndQueryMode(t *testing.T) {
	t.Parallel()
	schema := impl.WithSchema("My jobs")
	installed := emptyFixture(t, schema)
	installed.must(installed.Migrate(installed.ctx))
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		f := installed.reconnect(func(c *pgxpool.Config) {
			c.ConnConfig.DefaultQueryExecMode = mode
			maps.Copy(c.ConnConfig.RuntimeParams, map[string]string{
				"TimeZone": "Asia/Kathmandu", "DateStyle": "German", "IntervalStyle": "sql_standard", "bytea_output": "escape",
			})
		}, schema)
		s := impl.Schedule{Name: "s", Cron: "0 * * * *", Zone: "-03:30", Job: delayedBy(time.Nanosecond, numbered(1, "\xff"))}
		s.Job.Metadata = map[string]string{"tick": "its own"}
		f.setSchedules(s)
		got := f.scheduleNamed("s")
		wantEqual(f, "the schedule", []any{got.NextTick.UTC().Minute(), got.Key, got.Delay, got.Metadata}, []any{30, "\xff", time.Microsecond, s.Job.Metadata})
		f.exec(`UPDATE "My jobs".timetable SET next_tick = next_tick - interval '1 hour', due_at = due_at - interval '1 hour' WHERE name = 's'`)
		f.drain(listing(impl.Periodic{Schedule: "@yearly", Location: time.FixedZone("", 60), Job: inQueue("other", numbered(2, ""))}))
		wantEqual(f, "the job's metadata", f.job(f.scheduleNamed("s").LastJob).Metadata, s.Job.Metadata)
	}
}

func TestSettingAScheduleLeavesTheCallersSettings(t *testing.T) {
	f := clockFixture(t)
	tx := f.begin(pgx.ReadCommitted)
	f.execIn(tx, `SET LOCAL TimeZone = 'Asia/Tokyo'; SELECT braid.set_schedule('s', '@daily', 'q', 'k', zone => 'Europe/Berlin')`)
	var settings string
	f.must(tx.QueryRow(f.ctx, `SELECT current_setting('TimeZone') || ' ' || current_setting('enable_seqscan')`).Scan(&settings))
	wantEqual(f, "settings", settings, "Asia/Tokyo on")
}

func TestAScheduleWhoseJobFailsHoldsUpNoOtherAndIsVisible(t *testing.T) {
	f := clockFixture(t)
	const failing = 60 // more than a batch
	f.exec(`SELECT braid.set_schedule('bad-' || n, '59 * * * *', 'strict', 'k', ordering_key => 'key', priority => 1) FROM generate_series(1, $1::integer) n`, failing)
	f.setSchedules(hourly("good", 1))
	setStrict := func(on bool) { f.must(f.UpdateQueue(f.ctx, "strict", func(s *impl.QueueSettings) { s.Strict = on })) }
	setStrict(true)
	f.wantFired("13:00", "1@13:00")
	wantEqual(f, "failing", len(f.schedules(impl.ScheduleFilter{Failing: true})), failing)
	findings, err := f.Doctor(f.ctx)
	f.must(err)
	if !slices.ContainsFunc(findings, func(x impl.Finding) bool {
		return x.Cause == "schedule_failing" && x.Queue == "strict" && strings.Contains(x.Text, "12:59:00Z") && strings.Contains(x.Text, "is strict")
	}) {
		t.Errorf("the doctor found %v", findings)
	}

	var logs logJournal
	f.passTime(10 * time.Second)
	f.another(logs.option()).drain(eager, numberKind.Handle(succeed))
	if log := strings.Join(logs.all(), ""); !strings.Contains(log, "cannot be enqueued") || !strings.Contains(log, "name=bad-") {
		t.Errorf("the worker logged %q", log)
	}

	setStrict(false)
	f.must(f.PauseSchedule(f.ctx, "bad-1"))
	f.exec(`SELECT braid.set_schedule('bad-2', '59 * * * *', 'strict', 'k')`)
	wantEqual(f, "failing", len(f.schedules(impl.ScheduleFilter{Failing: true})), failing-2)
	f.passTime(10*time.Second - time.Microsecond)
	f.maintain()
	wantEqual(f, "jobs of the one that was set again", len(f.claimFrom("strict", 100)), 1)
	f.passTime(time.Microsecond)
	f.maintain()
	wantEqual(f, "jobs of the ticks that were kept", len(f.claimFrom("strict", 100)), failing-2)
	wantEqual(f, "failing", f.schedules(impl.ScheduleFilter{Failing: true}), nil)
}

func TestNoDeadlockOfAFiringWithACallerThatHoldsItsUniqueKey(t *testing.T) {
	f := clockFixture(t)
	f.setSchedules(uniqueHourly("held", 1), hourly("other", 2))
	tx := f.begin(pgx.ReadCommitted)
	f.enqueueTx(tx, uniqueHourly("", 1).Job)
	f.wantFired("13:00", "2@13:00")
	wantEqual(f, "why it waits", strings.Contains(f.scheduleNamed("held").Fault, "open transaction"), true)
	f.must(errors.Join(f.SetScheduleTx(f.ctx, tx, uniqueHourly("held", 1)), tx.Rollback(f.ctx)))
	f.eventually("it has fired", func() bool { f.maintain(); return f.scheduleNamed("held").Fault == "" })
	wantEqual(f, "ticks", f.takeTicks(), []string{"1@13:00"})
}

func TestSchedulesAreListedInPages(t *testing.T) {
	f := clockFixture(t)
	all := []string{"B", "a", "a/1", "a/2", "a/\U0010FFFFx", "a0", "é"}
	for _, name := range all {
		f.setSchedules(hourly(name, 1))
	}
	for filter, want := range map[impl.ScheduleFilter][]string{
		{}: all, {Limit: 10_000}: all, {Limit: 2}: all[:2], {After: "a", Limit: 2}: all[2:4], {Prefix: "a/"}: all[2:5], {Prefix: "a/", After: "a/1"}: all[3:5],
		{Prefix: "%"}: nil, {Failing: true}: nil,
	} {
		wantEqual(f, fmt.Sprint(filter), f.schedules(filter), want)
	}
	for _, filter := range []impl.ScheduleFilter{{Limit: -1}, {Limit: 10_001}, {Prefix: "\xff"}, {After: "\x00"}} {
		_, err := f.Schedules(f.ctx, filter)
		f.wantErr(err, impl.ErrInvalid)
	}
}

func TestSchedulesNeedTheirOwnGrant(t *testing.T) {
	f := clockFixture(t)
	producer, scheduler := f.asNewRole(`SELECT braid.grant_enqueue('%s')`), f.asNewRole(`SELECT braid.grant_schedules('%s')`)
	scheduler.setSchedules(hourly("s", 1))
	scheduler.exec(`SELECT braid.set_schedule('t', '@daily', 'q', 'k'), braid.pause_schedule('t'), braid.resume_schedule('t'), braid.delete_schedule('t')`)
	wantEqual(f, "schedules", scheduler.schedules(impl.ScheduleFilter{}), []string{"s"})
	_, err := producer.Schedules(f.ctx, impl.ScheduleFilter{})
	for _, err := range []error{
		err, producer.SetSchedule(f.ctx, hourly("s", 2)), producer.PauseSchedule(f.ctx, "s"), producer.ResumeSchedule(f.ctx, "s"), producer.DeleteSchedule(f.ctx, "s"),
	} {
		f.wantCode(err, "42501")
	}
	f.setTime("13:00")
	f.asNewRole(`SELECT braid.grant_work('%s')`).maintain()
	f.wantClaim(1)
}

func TestAHundredThousandSchedulesCostNothingBetweenTicks(t *testing.T) {
	f, schedules := clockFixture(t).alone(), 2000
	if soaking() {
		schedules = 100_000
	}
	f.exec(`ANALYZE braid.timetable`) // while it is empty, which a plan would remember
	f.setSchedules(hourly("first", 0))
	costs := func() []int64 {
		return []int64{
			f.rowsRead(func() { f.maintain() }),
			f.rowsRead(func() { f.setSchedules(hourly("first", 0)) }),
			f.rowsRead(func() {
				f.exec(`SELECT braid.pause_schedule('first'), braid.resume_schedule('first'), braid.delete_schedule('none')`)
			}),
			f.rowsRead(func() { f.schedules(impl.ScheduleFilter{Prefix: "first"}) }),
		}
	}
	before := costs()
	began := time.Now()
	setting := f.rowsRead(func() {
		f.exec(`SELECT braid.set_schedule('s' || n, '0 * * * *', 'q', 'k', to_json(n), 'Europe/Berlin') FROM generate_series(1, $1::integer) n`, schedules)
	})
	t.Logf("setting %d took %s", schedules, time.Since(began))
	f.wantNoDearer("setting each", setting/int64(schedules), before[1])
	for i, cost := range costs() {
		f.wantNoDearer([]string{"upkeep", "a change", "a pause", "a page"}[i], cost, before[i])
	}

	f.setTime("13:00")
	f.wantNoDearer("a batch", f.rowsRead(func() { f.exec(`SELECT braid.open_step(); SELECT braid.fire_schedules(NULL, 50)`) }), 50*before[1])
	batches := stepCounter{function: "braid.fire_schedules("}
	worker := f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = &batches })
	began = time.Now()
	f.must(worker.Work(f.ctx, impl.WorkConfig{UntilEmpty: true}, impl.HandleQueue("other", func(context.Context, *impl.RawJob) error { return nil })))
	t.Logf("firing them took %s", time.Since(began))
	f.wantCounts(map[impl.State]int64{impl.StateReady: int64(schedules) + 1})
	wantEqual(f, "batches", int(batches.calls.Load()), schedules/50)
}
