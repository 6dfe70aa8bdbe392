//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// detach gives the command a process group of its own, which Ctrl-C on the terminal does not reach.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
}

// signalGroup reports whether the group has a process.
func signalGroup(leader int, s syscall.Signal) bool { return syscall.Kill(-leader, s) == nil }

// stopOnMoreSignals also ends ctx at the two signals that would otherwise kill a worker outright, unless it was
// started deaf to them, as by nohup. Nor does a write to a closed standard error kill it any more.
func stopOnMoreSignals(ctx context.Context) context.Context {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	ctx, stop := context.WithCancel(ctx)
	go func() {
		<-signals
		stop()
	}()
	return ctx
}

// diedOfStopSignal also knows a shell's way to say that of its own command.
func diedOfStopSignal(state *os.ProcessState) bool {
	s := syscall.Signal(state.ExitCode() - 128)
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		s = status.Signal()
	}
	return s == syscall.SIGTERM || s == syscall.SIGINT || s == syscall.SIGHUP || s == syscall.SIGQUIT
}

// isBrokenPipe reports whether file's reader has gone, as head does once it has enough.
func isBrokenPipe(file *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
