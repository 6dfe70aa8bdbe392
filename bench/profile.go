package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"
)

// profileFolder is where the running cell's profiles go, or empty if none are wanted.
func (l *lab) profileFolder() string {
	if l.profileDir == "" {
		return ""
	}
	return filepath.Join(l.profileDir, l.running.workload+"-"+l.running.system)
}

// timed meters the part of a run that makes its figure, and profiles it if that was asked for.
func (l *lab) timed(ctx context.Context, work func() error) (usage, error) {
	if dir := l.profileFolder(); dir != "" {
		stop, err := startProfile(dir, "producers")
		if err != nil {
			return usage{}, err
		}
		defer stop()
		if stopPerf, err := startPerf(ctx, dir, l.postmaster); err != nil {
			log.Print("no profile of the server: ", err)
		} else {
			defer stopPerf()
		}
	}
	return l.meter(ctx, work)
}

// startPerf has Linux's perf record the server's processes, and those that it starts later.
func startPerf(ctx context.Context, dir string, postmaster int) (stop func(), err error) {
	if postmaster == 0 {
		return nil, errors.New("it is not on this machine")
	}
	pids := []string{strconv.Itoa(postmaster)}
	for _, stat := range processes() {
		if stat.parent == postmaster {
			pids = append(pids, strconv.Itoa(stat.pid))
		}
	}
	file := filepath.Join(dir, fmt.Sprintf("server-%d.perf", time.Now().UnixMilli()))
	// Perf records for as long as its command runs, and cat echoes a line only once it does.
	perf := exec.CommandContext(ctx, "perf", "record", "--quiet", "--event", "cpu-clock", "--freq", "999", "--no-buildid",
		"--output", file, "--pid", strings.Join(pids, ","), "--", "cat")
	perf.Stderr = os.Stderr
	input, output, err := startPiped(perf)
	if err != nil {
		return nil, err
	}
	if _, err = fmt.Fprintln(input); err == nil {
		_, err = bufio.NewReader(output).ReadString('\n')
	}
	if err != nil {
		return nil, fmt.Errorf("perf did not start: %w", errors.Join(err, perf.Wait()))
	}
	return func() {
		_ = input.Close()
		if err := perf.Wait(); err != nil {
			log.Print("perf: ", err)
		}
	}, nil
}

// startProfile writes a new CPU profile in dir, unless dir is empty.
func startProfile(dir, name string) (stop func(), err error) {
	if dir == "" {
		return func() {}, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, name+"-*.pprof")
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		_ = file.Close()
	}, pprof.StartCPUProfile(file)
}
