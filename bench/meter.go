package main

import (
	"context"
	"time"
)

// usage is what has been spent so far, or between two readings.
type usage struct {
	walBytes             int64
	serverCPU, clientCPU time.Duration
}

func (u usage) plus(v usage) usage {
	return usage{u.walBytes + v.walBytes, u.serverCPU + v.serverCPU, u.clientCPU + v.clientCPU}
}

// record puts the cost of one job in a sample.
func (u usage) record(s sample, jobs int64) {
	s[walPerJob] = float64(u.walBytes) / float64(jobs)
	if u.serverCPU > 0 {
		s[serverCPU] = float64(u.serverCPU.Microseconds()) / float64(jobs)
		s[clientCPU] = float64(u.clientCPU.Microseconds()) / float64(jobs)
	}
}

func (s *server) usage(ctx context.Context) (u usage, err error) {
	if s.postmaster != 0 {
		u.serverCPU, u.clientCPU = processorTime(s.postmaster)
	}
	err = s.admin.QueryRow(ctx, `SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint`).Scan(&u.walBytes)
	return u, err
}

// meter returns what the whole server, and the clients, spend during work.
func (s *server) meter(ctx context.Context, work func() error) (usage, error) {
	before, err := s.usage(ctx)
	if err != nil {
		return usage{}, err
	}
	if err := work(); err != nil {
		return usage{}, err
	}
	after, err := s.usage(ctx)
	return usage{after.walBytes - before.walBytes, after.serverCPU - before.serverCPU, after.clientCPU - before.clientCPU}, err
}

// deadTuples counts the rows ever updated or deleted in a database's tables. It leaves out
// two that no job touches: the queue's settings, and the row in which a process says it is alive.
func (s *server) deadTuples(ctx context.Context, db database) (int64, error) {
	// A backend hands in its statistics before it leaves pg_stat_activity.
	for busy := true; busy; {
		err := s.admin.QueryRow(ctx, `SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = $1 AND backend_type = 'client backend'`,
			db.name).Scan(&busy)
		if err == nil {
			err = sleep(ctx, 5*time.Millisecond)
		}
		if err != nil {
			return 0, err
		}
	}
	return queryCount(ctx, db.url, `SELECT sum(n_tup_upd + n_tup_del)::bigint FROM pg_stat_user_tables
		WHERE relname NOT IN ('queue_meta', 'workers')`)
}
