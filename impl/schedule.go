package impl

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/producer"
	"github.com/braid/braid/impl/internal/store"
)

// Schedule is kept in the database, where any running worker enqueues its job once for each tick.
// If ticks pass while no worker is running, one job is enqueued for the latest of them.
// The job's metadata has that time, in RFC 3339, under "tick".
type Schedule struct {
	// Name is 1 to 128 bytes of printable UTF-8.
	Name string
	// Cron is five fields, or six with seconds first, or one of @hourly, @daily, @weekly, @monthly,
	// @yearly and @every with a duration.
	Cron string
	// Zone is a name such as Europe/Berlin, or an offset such as +05:30. The default is UTC. When the clocks
	// change, a time that happens twice ticks the first time, and one that is skipped ticks right after the jump.
	Zone string
	// Job may have any option but RunAt.
	Job NewJob
}

func (s Schedule) internal() producer.Schedule {
	return producer.Schedule{Name: s.Name, Cron: s.Cron, Zone: s.Zone, Job: s.Job.internal()}
}

// SetSchedule creates a schedule, or replaces the one of its name. A new Cron or Zone starts with its first
// tick from now, and a schedule that is paused stays so. A bad expression, zone or job is [ErrInvalid].
func (c *Client) SetSchedule(ctx context.Context, s Schedule) error {
	return setSchedule(ctx, c.store.Timetable(), s)
}

// SetScheduleTx is [Client.SetSchedule] in your transaction. Until that ends the schedule does not fire, and
// others who change it wait. The database checks Cron and Zone, so a bad one fails the transaction.
func (c *Client) SetScheduleTx(ctx context.Context, tx pgx.Tx, s Schedule) error {
	return setSchedule(ctx, c.store.InPgx(tx).Timetable(), s)
}

// SetScheduleSQLTx is [Client.SetScheduleTx] for database/sql.
func (c *Client) SetScheduleSQLTx(ctx context.Context, tx SQLTx, s Schedule) error {
	return setSchedule(ctx, c.store.InSQL(tx).Timetable(), s)
}

func setSchedule(ctx context.Context, t store.Timetable, s Schedule) error {
	prepared, err := s.internal().Prepare()
	if err == nil && !s.Job.RunAt.IsZero() {
		err = job.Errorf(ErrInvalid, "its job runs at each tick, so it may have a Delay but no RunAt")
	}
	if err == nil {
		err = t.Set(ctx, prepared)
	}
	return scheduleFailed("set", s.Name, err)
}

func scheduleFailed(verb, name string, err error) error {
	return failed(fmt.Sprintf("%s schedule %.130q", verb, name), err)
}

// PauseSchedule stops a schedule or a [Periodic] job from firing. Its jobs that exist go on.
// Like the calls that resume and delete, it returns [ErrNotFound] for an unknown name.
func (c *Client) PauseSchedule(ctx context.Context, name string) error {
	return scheduleFailed("pause", name, c.store.Timetable().Pause(ctx, name))
}

// PauseScheduleTx is [Client.PauseSchedule] in your transaction.
func (c *Client) PauseScheduleTx(ctx context.Context, tx pgx.Tx, name string) error {
	return scheduleFailed("pause", name, c.store.InPgx(tx).Timetable().Pause(ctx, name))
}

// PauseScheduleSQLTx is [Client.PauseScheduleTx] for database/sql.
func (c *Client) PauseScheduleSQLTx(ctx context.Context, tx SQLTx, name string) error {
	return scheduleFailed("pause", name, c.store.InSQL(tx).Timetable().Pause(ctx, name))
}

// ResumeSchedule lets a paused schedule go on with its first tick from now. It leaves any other as it is.
func (c *Client) ResumeSchedule(ctx context.Context, name string) error {
	return scheduleFailed("resume", name, c.store.Timetable().Resume(ctx, name))
}

// ResumeScheduleTx is [Client.ResumeSchedule] in your transaction.
func (c *Client) ResumeScheduleTx(ctx context.Context, tx pgx.Tx, name string) error {
	return scheduleFailed("resume", name, c.store.InPgx(tx).Timetable().Resume(ctx, name))
}

// ResumeScheduleSQLTx is [Client.ResumeScheduleTx] for database/sql.
func (c *Client) ResumeScheduleSQLTx(ctx context.Context, tx SQLTx, name string) error {
	return scheduleFailed("resume", name, c.store.InSQL(tx).Timetable().Resume(ctx, name))
}

// DeleteSchedule removes a schedule. Its jobs that exist go on. A [Periodic] job comes back while a worker lists it.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	return scheduleFailed("delete", name, c.store.Timetable().Delete(ctx, name))
}

// DeleteScheduleTx is [Client.DeleteSchedule] in your transaction.
func (c *Client) DeleteScheduleTx(ctx context.Context, tx pgx.Tx, name string) error {
	return scheduleFailed("delete", name, c.store.InPgx(tx).Timetable().Delete(ctx, name))
}

// DeleteScheduleSQLTx is [Client.DeleteScheduleTx] for database/sql.
func (c *Client) DeleteScheduleSQLTx(ctx context.Context, tx SQLTx, name string) error {
	return scheduleFailed("delete", name, c.store.InSQL(tx).Timetable().Delete(ctx, name))
}

// ScheduleInfo is a schedule as it is stored.
type ScheduleInfo struct {
	Name   string `json:"name"`
	Cron   string `json:"cron"`
	Zone   string `json:"zone"`
	Paused bool   `json:"paused"`
	// Periodic reports that it comes from a worker's [Periodic] list, and fires only while one lists it.
	Periodic bool `json:"periodic"`
	// NextTick is zero while it is paused, and in the past while a tick is owed.
	NextTick time.Time `json:"next_tick,omitzero"`
	// LastTick is the last that was fired. LastJob is its job, or the one that this duplicated.
	LastTick time.Time `json:"last_tick,omitzero"`
	LastJob  int64     `json:"last_job,omitempty"`
	// Fault is why the job of NextTick could not be enqueued. Workers go on trying.
	Fault string `json:"fault,omitempty"`

	// The rest is its job; see [NewJob].
	Queue       string            `json:"queue"`
	Kind        string            `json:"kind"`
	Args        json.RawMessage   `json:"args"`
	Key         string            `json:"key,omitempty"`
	Priority    int               `json:"priority"`
	MaxAttempts int               `json:"max_attempts,omitempty"`
	Timeout     time.Duration     `json:"timeout_ns,omitempty"`
	Delay       time.Duration     `json:"delay_ns,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	Unique      bool              `json:"unique,omitempty"`
}

// ScheduleFilter picks a page of schedules. The zero value picks the first of all.
type ScheduleFilter struct {
	// Prefix is what the names start with. After is the last name of the page before.
	Prefix, After string
	// Failing picks only those that have a Fault.
	Failing bool
	// Limit is 1 to 10,000. The default is 100.
	Limit int
}

// Schedules returns a page of schedules, periodic jobs among them, in the order of their names' bytes.
func (c *Client) Schedules(ctx context.Context, filter ScheduleFilter) ([]ScheduleInfo, error) {
	page, err := c.store.Schedules(ctx, store.ScheduleFilter(filter))
	return convertAll(page, func(s store.ScheduleInfo) ScheduleInfo { return ScheduleInfo(s) }), failed("list schedules", err)
}
