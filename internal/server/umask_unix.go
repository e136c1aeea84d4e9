//go:build unix

package server

import "syscall"

// KeepFilesPrivate guards the messages and passwords in a folder that cannot be closed to others, such as a container's
// volume. Pebble gives its files whatever mode the process allows.
func KeepFilesPrivate() { syscall.Umask(0o077) }
