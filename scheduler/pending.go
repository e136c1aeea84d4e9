package scheduler

import (
	"encoding/binary"

	"github.com/oklog/ulid/v2"

	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/timewheel"
)

// ID names a pending or a parked message. It is a ULID that spells the message's key in the wheel, so it needs no
// index: 48 bits of time, 32 of lane and 48 of sequence.
type ID = ulid.ULID

func idOf(k timewheel.Key) (id ID) {
	binary.BigEndian.PutUint64(id[8:], k.Seq)
	binary.BigEndian.PutUint64(id[:8], uint64(k.Due)<<16)
	binary.BigEndian.PutUint32(id[6:10], uint32(k.Lane))
	return id
}

// appendPending writes the value of a pending message's timer: a byte of flags, of which none is defined, and the
// message's record.
func appendPending(dst []byte, m *message.Message) []byte { return m.Append(append(dst, 0)) }

func decodePending(value []byte, m *message.Message) error {
	if len(value) == 0 || value[0] != 0 {
		return store.ErrDamaged
	}
	return m.Decode(value[1:])
}
