package main

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// child passes the URL in the environment, where other users cannot read its password.
func child(ctx context.Context, url, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "DATABASE_URL="+url)
	cmd.Stderr = os.Stderr
	return cmd
}

func startPiped(cmd *exec.Cmd) (io.WriteCloser, io.Reader, error) {
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	return input, output, cmd.Start()
}

// The rest reads Linux's /proc, and finds nothing elsewhere.

type processStat struct {
	pid, parent int
	name        string
	cpu         time.Duration // with that of the children it has reaped
}

func readProcessStat(path string) (stat processStat, ok bool) {
	const tick = 10 * time.Millisecond
	text, err := os.ReadFile(path)
	if err != nil {
		return stat, false
	}
	line := string(text)
	open, end := strings.IndexByte(line, '('), strings.LastIndexByte(line, ')')
	fields := strings.Fields(line[end+1:])
	if open < 1 || end < open || len(fields) < 15 {
		return stat, false
	}
	stat.name = line[open+1 : end]
	stat.pid, _ = strconv.Atoi(line[:open-1])
	stat.parent, _ = strconv.Atoi(fields[1])
	for _, field := range fields[11:15] {
		ticks, _ := strconv.Atoi(field)
		stat.cpu += time.Duration(ticks) * tick
	}
	return stat, true
}

func processes() (all []processStat) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		if stat, ok := readProcessStat(path); ok {
			all = append(all, stat)
		}
	}
	return all
}

// placeOf says whether a folder is in memory or on disk.
func placeOf(dir string) (place string) {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir)
	mounts, _ := os.ReadFile("/proc/mounts")
	longest := 0
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		point := strings.TrimSuffix(fields[1], "/") + "/"
		if len(point) >= longest && strings.HasPrefix(dir+"/", point) {
			longest, place = len(point), "on disk"
			if fields[2] == "tmpfs" {
				place = "in memory"
			}
		}
	}
	return place
}

// processorTime adds up the postmaster with its children, and this process with its others.
func processorTime(postmaster int) (server, clients time.Duration) {
	self := os.Getpid()
	for _, stat := range processes() {
		switch {
		case stat.pid == postmaster || stat.parent == postmaster:
			server += stat.cpu
		case stat.pid == self || stat.parent == self:
			clients += stat.cpu
		}
	}
	return server, clients
}

// procField returns what follows "name:" in a file of /proc.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procMiB(path, name string) float64 {
	kib, _ := strconv.ParseFloat(strings.TrimSuffix(procField(path, name), " kB"), 64)
	return kib / 1024
}
