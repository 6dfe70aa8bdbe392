//go:build !unix

package main

import (
	"context"
	"os"
	"os/exec"
	"syscall"
)

// Without process groups and signals, all that can be done to a command is to kill it.

func detach(*exec.Cmd) {}

func signalGroup(leader int, s syscall.Signal) bool {
	process, err := os.FindProcess(leader)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return s == 0 || process.Kill() == nil
}

func stopOnMoreSignals(ctx context.Context) context.Context { return ctx }

func diedOfStopSignal(*os.ProcessState) bool { return false }

func isBrokenPipe(*os.File) bool { return false }
