//go:build !linux

package main

import "syscall"

// These have no counterpart outside Linux.

func dieWithParent(*syscall.SysProcAttr) {}

func markedGroups(string) []int { return nil }
