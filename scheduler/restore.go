package scheduler

import (
	"math/rand/v2"

	"github.com/duemq/duemq/internal/store"
)

// SkipIDs is for a store that has gone back in time. It moves the sequence far on, by a random amount, so that an ID which
// the original or another copy has given out names no message here. The 48 bits last for thousands of restores in a row.
func SkipIDs(tx *store.Tx) { store.NewCounter(tx, "message", 0).Skip(1<<32 + rand.Uint64N(1<<36)) }
