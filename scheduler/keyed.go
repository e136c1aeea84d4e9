package scheduler

import (
	"math"

	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/refusal"
)

// A replace or a cancel by header is one atomic step, so what it may remove is limited: for each key, and for all the
// keys of a batch or a transaction.
const (
	MaxDisplacedByKey = 1000
	MaxDisplaced      = 20_000
)

// ScheduleKeyed is Schedule under a key, which may be empty. If it keeps an earlier message instead, it returns the ID
// and time of the one with that key that is due first. A replace must have passed CheckDisplaced.
func (s *Scheduler) ScheduleKeyed(l *Lane, due int64, key []byte, on message.OnConflict, m *message.Message) (id ID, at int64, kept bool) {
	switch on {
	case message.Add:
	case message.Keep:
		for _, at := range s.keys.find(l.id, key, 1) {
			if first := s.read(Pending, at); first != nil {
				return first.ID(), first.Due, true
			}
		}
	case message.Replace:
		s.CancelKey(l, key)
	}
	return s.add(l, due, key, m), due, false
}

// CancelKey cancels a lane's messages with a key that has passed CheckDisplaced, and returns how many they were.
func (s *Scheduler) CancelKey(l *Lane, key []byte) (cancelled int64) {
	for _, at := range s.keys.find(l.id, key, math.MaxInt) {
		if e := s.read(Pending, at); e != nil {
			s.Remove(e)
			cancelled++
		}
	}
	return cancelled
}

// Displaced counts what one atomic step is about to replace or cancel. The zero value is ready for use.
type Displaced struct {
	total   int
	counted map[string]struct{}
}

// CheckDisplaced refuses to replace or cancel a key in one step if that would hold up everything else.
func (s *Scheduler) CheckDisplaced(d *Displaced, vhost, exchange string, key []byte) error {
	l := s.byName[laneName{vhost, exchange}]
	if l == nil {
		return nil
	}
	n := len(s.keys.find(l.id, key, MaxDisplacedByKey+1))
	if n > MaxDisplacedByKey {
		return refusal.New(refusal.Conflict, "more than %d pending messages have the key %q, too many to replace or cancel in one step; "+
			"cancel them in bulk first", MaxDisplacedByKey, key)
	}
	if n <= 1 {
		return nil // the usual case, which costs no more than the message that asks for it
	}
	name := string(appendLabel(nil, l.id, key))
	if _, counted := d.counted[name]; counted {
		return nil
	}
	if d.counted == nil {
		d.counted = map[string]struct{}{}
	}
	d.counted[name] = struct{}{}
	if d.total += n; d.total > MaxDisplaced {
		return refusal.New(refusal.Conflict, "this would replace or cancel more than %d pending messages in one step; send it in parts", MaxDisplaced)
	}
	return nil
}
