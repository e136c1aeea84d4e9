//go:build cgo

package memory

// mallocBytes is Pebble's memtables and block cache, which it takes from C where it can.
const mallocBytes = 112 << 20
