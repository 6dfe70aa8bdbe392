//go:build faults

package faults

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// A stall begins to enqueue a job and stops short of the commit's end. It returns the rest.
type stall func(t *testing.T, s *site, job impl.NewJob) (finish func() error)

func TestAnUnfinishedCommitDelaysNobody(t *testing.T) {
	t.Parallel()
	server := emptySite(t, nil).server
	for name, begin := range map[string]stall{
		"frozen":   stallAfter("SET CONSTRAINTS ALL IMMEDIATE", "COMMIT"),
		"prepared": stallAfter("PREPARE TRANSACTION 'held'", "COMMIT PREPARED 'held'"),
		"slow":     stallInCommit,
		"vanished": stallOnTheWire,
	} {
		t.Run(name, func(t *testing.T) {
			s := openSite(t, server, "postgres").sibling(name)
			s.install()
			client, _ := s.client()
			must(t, client.UpdateQueue(t.Context(), "q", func(s *impl.QueueSettings) { s.Strict = true }))
			put := func(number int64) {
				_, err := client.Enqueue(bounded(t), keyed("q", number))
				must(t, err)
			}

			finish := begin(t, s, keyed("q", 4))
			put(1)
			expect(t, client, "q", 1)
			must(t, client.SetShards(bounded(t), "q", 8))
			put(2)
			put(3)
			churn(t, client, 2)
			expect(t, client, "q", 2, 3)

			must(t, finish())
			put(5)
			expect(t, client, "q", 4, 5)
		})
	}
}

func stallAfter(last, rest string) stall {
	return func(t *testing.T, s *site, job impl.NewJob) func() error {
		client, _ := s.client()
		tx := s.begin(pgx.ReadCommitted)
		_, err := client.EnqueueTx(t.Context(), tx, job)
		must(t, err)
		_, err = tx.Exec(t.Context(), last)
		must(t, err)
		return func() error {
			_, err := tx.Exec(t.Context(), rest)
			return err
		}
	}
}

func stallInCommit(t *testing.T, s *site, job impl.NewJob) func() error {
	s.exec(traps)
	client, _ := s.client()
	release := s.arm(stampTrap)
	finish := enqueueAside(t, client, job, release)
	s.awaitTrapped()
	return finish
}

// A muteConn sends all that comes before a commit, and the rest once it wakes.
type muteConn struct {
	net.Conn
	wakes <-chan struct{}
}

func (c muteConn) Write(p []byte) (int, error) {
	commit := bytes.LastIndex(bytes.ToLower(p), []byte("commit\x00"))
	if commit < 0 {
		return c.Conn.Write(p)
	}
	if n, err := c.Conn.Write(p[:commit]); err != nil {
		return n, err
	}
	<-c.wakes
	n, err := c.Conn.Write(p[commit:])
	return commit + n, err
}

func stallOnTheWire(t *testing.T, s *site, job impl.NewJob) func() error {
	asleep, wake := context.WithCancel(t.Context())
	// In this mode a statement's text is sent with each call.
	client, _ := connect(t, s.url(s.server.Addr())+"&default_query_exec_mode=exec", func(config *pgxpool.Config) {
		config.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return muteConn{conn, asleep.Done()}, err
		}
	})
	finish := enqueueAside(t, client, job, wake)
	s.awaitTrue("the server to write the job and wait for the rest",
		"SELECT count(*) > 0 "+appSessions+" AND backend_xid IS NOT NULL AND wait_event = 'ClientRead'")
	return finish
}

// enqueueAside starts an Enqueue that will block until release is called.
func enqueueAside(t *testing.T, client *impl.Client, job impl.NewJob, release func()) (finish func() error) {
	var err error
	var call sync.WaitGroup
	call.Go(func() { _, err = client.Enqueue(t.Context(), job) })
	return func() error {
		release()
		call.Wait()
		return err
	}
}
