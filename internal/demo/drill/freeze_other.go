//go:build !unix

package drill

import "syscall"

// No signal freezes a process here, so a plan that tries fails with the system's own error.
const freezeSignal, thawSignal = syscall.Signal(-1), syscall.Signal(-1)
