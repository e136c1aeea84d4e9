//go:build !cgo

package memory

// mallocBytes is nothing without C: Pebble's memtables and block cache are then on Go's heap.
const mallocBytes = 0
