package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/braid/braid/internal/pgserver"
)

const standbyDelay = 2 * time.Millisecond

// slowCommits gives the server a synchronous standby whose answers arrive late, until ctx
// ends. A transaction keeps its locks while it waits, which a delay between client and
// server would not show.
func (s *server) slowCommits(ctx context.Context) error {
	if s.own == nil {
		return fmt.Errorf("%w: slow commits need the benchmark's own server", errUnavailable)
	}
	if s.standby != nil {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go relay(listener, s.own.Addr())

	throughRelay := s.url
	throughRelay.Host = listener.Addr().String()
	if s.standby, err = s.own.Standby(ctx, pgserver.Settings{"primary_conninfo": throughRelay.String()}); err != nil {
		return err
	}
	s.admin.Reset() // the server may have been restarted
	if err := s.describe(ctx); err != nil {
		return err
	}
	for _, sql := range []string{`ALTER SYSTEM SET synchronous_standby_names = '*'`, `SELECT pg_reload_conf()`} {
		if _, err := s.admin.Exec(ctx, sql); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for synchronous := false; !synchronous; {
		err := s.admin.QueryRow(ctx, `SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync'`).Scan(&synchronous)
		if err == nil {
			err = sleep(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return fmt.Errorf("wait for the standby: %w", err)
		}
	}
	return nil
}

func relay(listener net.Listener, address string) {
	for {
		standby, err := listener.Accept()
		if err != nil {
			return
		}
		primary, err := net.Dial("tcp", address)
		if err != nil {
			_ = standby.Close()
			continue
		}
		go func() {
			_, _ = io.Copy(standby, primary)
			_ = standby.Close()
		}()
		go func() {
			copyLate(primary, standby, standbyDelay)
			_ = primary.Close()
		}()
	}
}

// copyLate delays each read by the same time, however many are in flight, as distance does.
func copyLate(to io.Writer, from io.Reader, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		for {
			data := make([]byte, 512)
			n, err := from.Read(data)
			inFlight <- packet{data[:n], time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // a failure ends the other direction, and with it the reader
	}
}
