package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/braid/braid/impl"
)

// What the gateway can bear, from all processes together.
const (
	gatewayConnections = 6
	tenantConnections  = 2
	tenantPerSecond    = 40
	tenantBurst        = 4
)

const (
	processConnections = 3
	// An announcement goes out once nobody has edited it for a while, but is not put off for ever.
	quietTime, longestEditing = 10 * time.Minute, time.Hour
	exportQueues              = "exports/"
)

// Message is one text for the gateway to send in a tenant's name.
type Message struct {
	Tenant string `json:"tenant"`
	Text   string `json:"text"`
}

var (
	// Send is keyed by the tenant, which is what the queue's limits and turns go by.
	Send = impl.Kind[Message]{Name: "send", Queue: "messages", Key: func(m Message) string { return m.Tenant }, Timeout: 10 * time.Minute}
	// Export goes to a queue of the tenant's own, which an operator can pause or move alone.
	Export = impl.Kind[string]{Name: "export", Queue: exportQueues, Unique: &impl.Unique{}}
)

var errEmpty = errors.New("a message needs a text")

// Service sends messages for many tenants. All that it knows is in its jobs and schedules.
type Service struct {
	pool    *pgxpool.Pool
	db      *sql.DB // for code that is written on database/sql
	jobs    *impl.Client
	gateway Gateway
}

// Open prepares the database. Every process may call it.
func Open(ctx context.Context, pool *pgxpool.Pool, gateway Gateway) (*Service, error) {
	jobs, err := impl.New(pool)
	if err != nil {
		return nil, err
	}
	if err := jobs.Migrate(ctx); err != nil {
		return nil, err
	}
	return &Service{pool, stdlib.OpenDBFromPool(pool), jobs, gateway}, jobs.UpdateQueue(ctx, Send.Queue, func(s *impl.QueueSettings) {
		s.Fair = true
		s.MaxRunning, s.MaxRunningPerKey = gatewayConnections, tenantConnections
		s.KeyRateLimit, s.KeyRateBurst = tenantPerSecond, tenantBurst
	})
}

// Work runs jobs and fires schedules until ctx ends. It finds a new tenant's queue by itself.
func (s *Service) Work(ctx context.Context, lease time.Duration) error {
	config := impl.WorkConfig{Concurrency: processConnections, Lease: lease, QueuePrefixes: map[string]int{exportQueues: 1}}
	return s.jobs.Work(ctx, config, Send.Handle(s.send), Export.Handle(s.export))
}

func (s *Service) send(ctx context.Context, job *impl.Job[Message]) error {
	return s.gateway.Send(ctx, job.ID, job.Args)
}

// export ends its job and enqueues the notice in one commit, so there is one notice however often it runs.
func (s *Service) export(ctx context.Context, job *impl.Job[string]) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := s.jobs.EnqueueSQLTx(ctx, tx, Send.New(Message{job.Args, "your export is ready"})); err != nil {
		return err
	}
	if err := s.jobs.CompleteSQLTx(ctx, tx, job.Lease); err != nil {
		return err
	}
	return tx.Commit()
}

// RequestExport needs no word to the workers, though the queue may be new.
func (s *Service) RequestExport(ctx context.Context, tenant string) error {
	job := Export.New(tenant)
	job.Queue += tenant
	_, err := s.jobs.Enqueue(ctx, job)
	return err
}

func digestOf(tenant string) string { return "digest/" + tenant }

// Subscribe sets when a tenant gets its digest, and confirms that. A bad time leaves neither.
func (s *Service) Subscribe(ctx context.Context, tenant, cron, zone string) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := s.post(ctx, tx, tenant, "you are subscribed"); err != nil {
			return err
		}
		return s.jobs.SetScheduleTx(ctx, tx, impl.Schedule{Name: digestOf(tenant), Cron: cron, Zone: zone, Job: Send.New(Message{tenant, "your digest"})})
	})
}

// Mute pauses a tenant's digest, or resumes it.
func (s *Service) Mute(ctx context.Context, tenant string, muted bool) error {
	if muted {
		return s.jobs.PauseSchedule(ctx, digestOf(tenant))
	}
	return s.jobs.ResumeSchedule(ctx, digestOf(tenant))
}

// Unsubscribe ends a tenant's digest, and confirms that.
func (s *Service) Unsubscribe(ctx context.Context, tenant string) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := s.jobs.DeleteScheduleTx(ctx, tx, digestOf(tenant)); err != nil {
			return err
		}
		return s.post(ctx, tx, tenant, "you are unsubscribed")
	})
}

// Post sends any number of messages, all or none. They delay no other tenant's.
func (s *Service) Post(ctx context.Context, tenant string, texts ...string) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return s.post(ctx, tx, tenant, texts...) })
}

func (s *Service) post(ctx context.Context, tx pgx.Tx, tenant string, texts ...string) error {
	jobs := make([]impl.NewJob, len(texts))
	for i, text := range texts {
		if text == "" {
			return errEmpty
		}
		jobs[i] = Send.New(Message{tenant, text})
	}
	_, err := s.jobs.EnqueueTx(ctx, tx, jobs...)
	return err
}

// Announce sends only the last of the texts that a topic gets in quick succession.
func (s *Service) Announce(ctx context.Context, tenant, topic, text string) error {
	if text == "" {
		return errEmpty
	}
	job := Send.New(Message{tenant, text})
	job.Delay = quietTime
	job.Unique = &impl.Unique{Key: fmt.Sprintf("%q %q", tenant, topic), Replace: true, MaxWait: longestEditing}
	_, err := s.jobs.Enqueue(ctx, job)
	return err
}

// Remind sends a message later, and returns the id by which to change it.
func (s *Service) Remind(ctx context.Context, tenant, text string, at time.Time) (int64, error) {
	if text == "" {
		return 0, errEmpty
	}
	job := Send.New(Message{tenant, text})
	job.RunAt = at
	enqueued, err := s.jobs.Enqueue(ctx, job)
	if err != nil {
		return 0, err
	}
	return enqueued[0].ID, nil
}

// Settle sends a receipt instead of a reminder: never both, and never neither.
func (s *Service) Settle(ctx context.Context, tenant string, reminder int64, receipt string) error {
	return s.changeReminder(ctx, tenant, reminder, func(tx pgx.Tx) error {
		if err := s.jobs.CancelTx(ctx, tx, reminder); err != nil {
			return err
		}
		return s.post(ctx, tx, tenant, receipt)
	})
}

// Postpone gives a reminder another time, and sends a notice of that.
func (s *Service) Postpone(ctx context.Context, tenant string, reminder int64, at time.Time, notice string) error {
	return s.changeReminder(ctx, tenant, reminder, func(tx pgx.Tx) error {
		if err := s.jobs.RescheduleTx(ctx, tx, reminder, at); err != nil {
			return err
		}
		return s.post(ctx, tx, tenant, notice)
	})
}

// Hurry sends a reminder now.
func (s *Service) Hurry(ctx context.Context, tenant string, reminder int64) error {
	return s.changeReminder(ctx, tenant, reminder, func(tx pgx.Tx) error { return s.jobs.RetryTx(ctx, tx, reminder) })
}

// changeReminder keeps a tenant from another's jobs, whose ids it could guess.
func (s *Service) changeReminder(ctx context.Context, tenant string, id int64, change func(pgx.Tx) error) error {
	job, err := s.jobs.Job(ctx, id)
	if errors.Is(err, impl.ErrNotFound) || err == nil && job.Key != tenant {
		return fmt.Errorf("reminder %d: %w", id, impl.ErrNotFound)
	}
	if err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, s.pool, change)
}
