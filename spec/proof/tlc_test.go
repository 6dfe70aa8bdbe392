package main

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/braid/braid/internal/check/tlc"
)

// TestConfigs holds each config to its verdict. The big ones run instead of the
// others when BRAID_SOAK is set.
func TestConfigs(t *testing.T) {
	jar, err := tlc.Jar(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// TLC looks for every module in one folder.
	dir := t.TempDir()
	if err := errors.Join(os.CopyFS(dir, os.DirFS("../tla")), os.CopyFS(dir, os.DirFS("."))); err != nil {
		t.Fatal(err)
	}
	configs, err := tlc.Configs(".")
	if err != nil || len(configs) == 0 {
		t.Fatalf("found %d configs: %v", len(configs), err)
	}
	soak := os.Getenv("BRAID_SOAK") != ""
	if !soak {
		t.Setenv("JAVA_TOOL_OPTIONS", os.Getenv("JAVA_TOOL_OPTIONS")+" -XX:TieredStopAtLevel=1") // over before the optimiser pays
	}
	for _, c := range configs {
		if c.Soak != soak {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			c.Dir = dir
			ctx := t.Context()
			// The test's own time-out would leave Java running.
			if deadline, ok := t.Deadline(); ok {
				var cancel context.CancelFunc
				ctx, cancel = context.WithDeadline(ctx, deadline.Add(-5*time.Second))
				defer cancel()
			}
			r, err := tlc.Run(ctx, jar, c, false)
			if err != nil {
				t.Fatal(err)
			}
			if err := c.Judge(r); err != nil {
				t.Fatalf("%v\n%s", err, r.Trace)
			}
			t.Logf("%d states", r.States)
		})
	}
}
