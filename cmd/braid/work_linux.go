package main

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// dieWithParent is for a worker that is killed together with its janitor.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGTERM }

// markedGroups returns the group of each process that started with a variable that begins with mark.
func markedGroups(mark string) (groups []int) {
	entries, _ := os.ReadDir("/proc") // without it there are only the commands' own groups
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if !bytes.Contains(environment, []byte(mark)) {
			continue
		}
		if group, err := syscall.Getpgid(pid); err == nil && group > 1 {
			groups = append(groups, group)
		}
	}
	return groups
}
