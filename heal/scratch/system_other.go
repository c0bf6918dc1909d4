//go:build !linux

package scratch

import "syscall"

const syncMethod = "fsync"

// tether has no signal for a dead parent to ask for. The child stays in the process group, which a terminal ends as one.
func tether() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
