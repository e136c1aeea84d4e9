package message

import "slices"

// MaxKey is the longest key, in bytes, under which a message can be scheduled.
const MaxKey = 255

// OnConflict says what happens when a pending message of the same exchange has a new message's key.
type OnConflict uint8

// The choices.
const (
	Add     OnConflict = iota // both stay
	Keep                      // the pending one wins
	Replace                   // the new one wins
)

var conflictNames = []string{Add: "add", Keep: "keep", Replace: "replace"}

func (o OnConflict) String() string { return conflictNames[o] }

// ParseOnConflict reads "add", "keep" or "replace".
func ParseOnConflict(name string) (OnConflict, bool) {
	i := slices.Index(conflictNames, name)
	return OnConflict(max(i, 0)), i >= 0
}
