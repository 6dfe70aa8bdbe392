package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/internal/pgserver"
)

// serverSettings keep checkpoints out of the runs and let WAL files be reused, as on any
// server set up for writes.
var serverSettings = pgserver.Settings{
	"fsync":              "on",
	"shared_buffers":     "1GB",
	"min_wal_size":       "2GB",
	"max_wal_size":       "8GB",
	"checkpoint_timeout": "30min",
}

// A server is the PostgreSQL that all systems share. The benchmark writes only to
// databases that it creates there.
type server struct {
	url        url.URL
	admin      *pgxpool.Pool
	own        *pgserver.Server // nil if the user named a server
	standby    *pgserver.Server
	postmaster int // its process id, if it is on this machine
	setting    string
	dataPlace  string // in memory or on disk, if known
	created    []database
}

type database struct{ name, url string }

func openServer(ctx context.Context, address, dataDir string) (_ *server, err error) {
	s := &server{}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if address == "" {
		if dataDir != "" {
			// Every server, the standby too, makes its folder there.
			if err := os.Setenv("TMPDIR", dataDir); err != nil {
				return nil, err
			}
		}
		s.dataPlace = placeOf(os.TempDir())
		if s.own, err = pgserver.Start(ctx, serverSettings); err != nil {
			return nil, err
		}
		address = s.own.URL()
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "postgres" && parsed.Scheme != "postgresql" {
		return nil, errors.New("the database URL must look like postgres://user@host/database")
	}
	s.url = *parsed
	if s.admin, err = openPool(ctx, address); err != nil {
		return nil, err
	}
	return s, s.describe(ctx)
}

// describe refuses a server whose commits are not durable.
func (s *server) describe(ctx context.Context) error {
	var version, buffers string
	var durable bool
	var backend int
	err := s.admin.QueryRow(ctx, `SELECT split_part(current_setting('server_version'), ' ', 1), current_setting('shared_buffers'),
		current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off', pg_backend_pid()`).
		Scan(&version, &buffers, &durable, &backend)
	if err != nil {
		return err
	}
	if !durable {
		return errors.New("the server has fsync or synchronous_commit off; the benchmark needs both on")
	}
	place := "elsewhere"
	if stat, ok := readProcessStat(fmt.Sprintf("/proc/%d/stat", backend)); ok && stat.name == "postgres" {
		s.postmaster, place = stat.parent, "on the same machine"
	}
	s.setting = fmt.Sprintf("%d cores of %s", runtime.NumCPU(), cmp.Or(procField("/proc/cpuinfo", "model name"), runtime.GOARCH))
	if memory := procMiB("/proc/meminfo", "MemTotal"); memory > 0 {
		s.setting += fmt.Sprintf(", %.0f GiB", memory/1024)
	}
	s.setting += fmt.Sprintf(", %s on %s; PostgreSQL %s %s, fsync on, shared_buffers %s", runtime.Version(), runtime.GOOS, version, place, buffers)
	if s.dataPlace != "" {
		s.setting += ", data " + s.dataPlace
	}
	return nil
}

func (s *server) create(ctx context.Context, template string) (database, error) {
	name := "braid_bench_" + strings.ToLower(rand.Text()[:10])
	address := s.url
	address.Path = "/" + name
	// A dbname parameter would win over the path.
	query := address.Query()
	query.Del("dbname")
	query.Del("database")
	address.RawQuery = query.Encode()
	db := database{name, address.String()}
	s.created = append(s.created, db)
	if _, err := s.admin.Exec(ctx, "CREATE DATABASE "+name+" TEMPLATE "+template); err != nil {
		return db, fmt.Errorf("create a database for the benchmark: %w", err)
	}
	return db, nil
}

// delayCommits makes each flush of a database's commits wait 2 ms, as on a slow disk.
func (s *server) delayCommits(ctx context.Context, db database) error {
	_, err := s.admin.Exec(ctx, fmt.Sprintf(`ALTER DATABASE %[1]s SET commit_delay = 2000; ALTER DATABASE %[1]s SET commit_siblings = 0`, db.name))
	if isRefused(err) {
		return fmt.Errorf("%w: the role may not set commit_delay", errUnavailable)
	}
	return err
}

func isRefused(err error) bool {
	const insufficientPrivilege = "42501"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == insufficientPrivilege
}

// drop also makes a checkpoint, so that the next run inherits no dirty pages.
func (s *server) drop(db database) {
	if _, err := s.admin.Exec(context.Background(), "DROP DATABASE IF EXISTS "+db.name+" WITH (FORCE)"); err != nil {
		log.Printf("drop database %s: %v", db.name, err)
	}
	s.created = slices.DeleteFunc(s.created, func(other database) bool { return other == db })
}

// checkpoint does nothing for a role that may not ask for one.
func (s *server) checkpoint(ctx context.Context) error {
	_, err := s.admin.Exec(ctx, "CHECKPOINT")
	if isRefused(err) {
		return nil
	}
	return err
}

func (s *server) close() {
	if s.admin != nil {
		for s.own == nil && len(s.created) > 0 {
			s.drop(s.created[0])
		}
		s.admin.Close()
	}
	for _, local := range []*pgserver.Server{s.standby, s.own} {
		if local == nil {
			continue
		}
		if err := local.Close(); err != nil {
			log.Printf("stop PostgreSQL: %v", err)
		}
	}
}
