//go:build !linux

package bench

import "syscall"

// dieWithParent asks for nothing: only Linux can tie a process to its parent.
func dieWithParent() *syscall.SysProcAttr { return nil }
