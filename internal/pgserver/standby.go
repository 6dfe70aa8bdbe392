package pgserver

import (
	"context"
	"errors"
	"maps"
	"os/exec"
	"path/filepath"
)

// Standby starts a streaming replica of s, with settings laid over those of s.
// To make it synchronous, set synchronous_standby_names to * on s.
// The downloaded PostgreSQL has no pg_basebackup, so there s is restarted to be copied.
func (s *Server) Standby(ctx context.Context, settings Settings) (*Server, error) {
	standby := &Server{bin: s.bin, password: s.password, settings: maps.Clone(s.settings)}
	return standby.create(ctx, settings, func() error {
		if _, err := exec.LookPath(filepath.Join(s.bin, "pg_basebackup")); err != nil {
			return standby.copyCold(ctx, s)
		}
		return standby.Run(ctx, "pg_basebackup", "--pgdata", dataDir, "--dbname", s.URL(),
			"--write-recovery-conf", "--checkpoint", "fast", "--no-sync", "--no-manifest")
	})
}

func (s *Server) copyCold(ctx context.Context, primary *Server) error {
	if err := primary.Stop(ctx); err != nil {
		return err
	}
	copyErr := s.Command(ctx, "cp", "-pR", filepath.Join(primary.dir, dataDir), dataDir).Run()
	_, signalErr := s.WriteFile(filepath.Join(dataDir, "standby.signal"), "")
	s.settings["primary_conninfo"] = primary.URL()
	return errors.Join(copyErr, signalErr, primary.Restart(ctx, nil))
}

// Promote turns a standby into a primary, and waits until it accepts writes.
func (s *Server) Promote(ctx context.Context) error {
	return s.Run(ctx, "pg_ctl", "promote", "--pgdata", dataDir, "--wait")
}
