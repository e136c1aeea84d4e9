//go:build !linux

package store

// yieldCores does nothing, since only Linux gives each thread a priority in this way.
func yieldCores() {}
