package bench

import "syscall"

// dieWithParent has the kernel end the broker even if this process is killed outright.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
