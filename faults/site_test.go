//go:build faults

package faults

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/internal/pgserver"
)

// Every client connects as this ordinary role, which owns its database and nothing more.
const (
	appRole     = "app"
	appPassword = "pw-that-must-never-be-printed"
	appDatabase = "app"
)

// The application's own tables. A row of orders commits with an enqueue, and a
// row of applied with a completion. Neither is unique by job, so that a second
// write shows. They have no sequence, which logical replication would not carry.
const appTables = `
CREATE TABLE public.orders  (id uuid PRIMARY KEY DEFAULT pg_catalog.gen_random_uuid(), first_job bigint NOT NULL);
CREATE TABLE public.applied (id uuid PRIMARY KEY DEFAULT pg_catalog.gen_random_uuid(), job bigint NOT NULL)`

// A site is one database on a server that the test started.
type site struct {
	t        *testing.T
	server   *pgserver.Server
	database string
	admin    *pgxpool.Pool
}

// newSite starts a server with Braid and the application's tables installed.
func newSite(t *testing.T, settings pgserver.Settings) *site {
	s := emptySite(t, settings)
	s.install()
	return s
}

func emptySite(t *testing.T, settings pgserver.Settings) *site {
	server, err := pgserver.Start(t.Context(), settings)
	must(t, err)
	root := openSite(t, own(t, server), "postgres")
	root.exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", appRole, cheapSecret(t)))
	return root.sibling(appDatabase)
}

// cheapSecret is appPassword as a SCRAM secret of one iteration. With the usual
// 4,096, the logins after each fault would take most of a run's processor time.
func cheapSecret(t *testing.T) string {
	salt := []byte(appRole)
	salted, err := pbkdf2.Key(sha256.New, appPassword, salt, 1, sha256.Size)
	must(t, err)
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$1:%s$%s:%s", encode(salt), encode(stored[:]), encode(key("Server Key")))
}

func own(t *testing.T, server *pgserver.Server) *pgserver.Server {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", server.Addr(), server.LogTail())
		}
		must(t, server.Close())
	})
	return server
}

func openSite(t *testing.T, server *pgserver.Server, database string) *site {
	s := &site{t: t, server: server, database: database}
	s.admin = openPool(t, s.adminURL(), func(config *pgxpool.Config) {
		// Any fault may have broken an idle connection.
		config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	})
	return s
}

// sibling makes an empty database on the same server.
func (s *site) sibling(database string) *site {
	s.exec("CREATE DATABASE " + database + " OWNER " + appRole)
	return openSite(s.t, s.server, database)
}

// replica starts an asynchronous standby.
func (s *site) replica(settings pgserver.Settings) *site {
	server, err := s.server.Standby(s.t.Context(), settings)
	must(s.t, err)
	return openSite(s.t, own(s.t, server), s.database)
}

// awaitReplay waits until this standby shows all that its primary has committed.
func (s *site) awaitReplay(primary *site) {
	s.t.Helper()
	written := value[string](primary, "SELECT pg_current_wal_flush_lsn()::text")
	s.awaitTrue("the standby to catch up", "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn", written)
}

// standby starts a synchronous standby.
func (s *site) standby() *site {
	standby := s.replica(nil)
	s.reconfigure("synchronous_standby_names", "*")
	s.awaitTrue("the standby to be synchronous", "SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
	return standby
}

// demote leaves the server up and its connections open, but refusing writes.
func (s *site) demote() {
	s.reconfigure("default_transaction_read_only", "on")
	s.awaitTrue("the setting to apply", "SELECT current_setting('transaction_read_only') = 'on'")
	s.awaitTrue("the last writes to end", "SELECT count(*) = 0 "+appSessions+" AND xact_start <= $1", value[time.Time](s, "SELECT now()"))
}

func (s *site) install() {
	client, pool := s.client()
	defer pool.Close()
	must(s.t, client.Migrate(s.t.Context()))
	_, err := pool.Exec(s.t.Context(), appTables)
	must(s.t, err)
}

// client connects as the application, straight to the server.
func (s *site) client() (*impl.Client, *pgxpool.Pool) { return connect(s.t, s.url(s.server.Addr())) }

func connect(t *testing.T, url string, adjust ...func(*pgxpool.Config)) (*impl.Client, *pgxpool.Pool) {
	pool := openPool(t, url, adjust...)
	client, err := impl.New(pool)
	must(t, err)
	return client, pool
}

func openPool(t *testing.T, url string, adjust ...func(*pgxpool.Config)) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	for _, f := range adjust {
		f(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// url is the application's connection string, through the given hosts.
func (s *site) url(hosts string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable&pool_max_conns=8", appRole, appPassword, hosts, s.database)
}

func (s *site) adminURL() string {
	u, err := url.Parse(s.server.URL())
	must(s.t, err)
	u.Path = s.database
	return u.String()
}

// session opens a connection that stays open until it is closed or the test ends.
func session(t *testing.T, url string) *pgx.Conn {
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	conn, err := pgx.ConnectConfig(t.Context(), config.ConnConfig)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// begin opens a transaction of the application's, which has its snapshot.
func (s *site) begin(level pgx.TxIsoLevel) pgx.Tx {
	tx, err := session(s.t, s.url(s.server.Addr())).BeginTx(s.t.Context(), pgx.TxOptions{IsoLevel: level})
	must(s.t, err)
	_, err = tx.Exec(s.t.Context(), "SELECT 'takes the snapshot'")
	must(s.t, err)
	return tx
}

func (s *site) exec(sql string, args ...any) {
	s.t.Helper()
	_, err := s.admin.Exec(s.t.Context(), sql, args...)
	must(s.t, err)
}

// flushLog commits a write that no subscriber needs.
func (s *site) flushLog() { s.exec("COMMENT ON SCHEMA public IS 'flushed'") }

func (s *site) major() int {
	return value[int](s, "SELECT current_setting('server_version_num')::int / 10000")
}

func (s *site) reconfigure(name, value string) {
	s.exec(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	s.exec("SELECT pg_reload_conf()")
}

func (s *site) awaitTrue(what, sql string, args ...any) {
	s.t.Helper()
	await(s.t, what, func() bool { return value[bool](s, sql, args...) })
}

func column[T any](s *site, sql string, args ...any) []T {
	s.t.Helper()
	rows, _ := s.admin.Query(s.t.Context(), sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	must(s.t, err)
	return values
}

func value[T any](s *site, sql string, args ...any) (v T) {
	s.t.Helper()
	must(s.t, s.admin.QueryRow(s.t.Context(), sql, args...).Scan(&v))
	return v
}
