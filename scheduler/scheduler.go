// Package scheduler holds delayed messages until they are due, hands them over to be routed, and parks messages that
// have nowhere to go.
//
// A pending message is one timer in the wheel, with the message as its value. Each exchange name of each vhost has a
// lane of its own, which outlives the exchange. The package reads no clock and starts no goroutine.
//
// Invariants:
//   - A message is handed over once, not before its due time, and in the batch that ends its timer.
//   - A lane's messages are handed over by due time, and equal times in the order of their scheduling.
//   - No ID ever names a second message.
package scheduler

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/duemq/duemq/internal/bodies"
	"github.com/duemq/duemq/internal/fifo"
	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/timewheel"
)

// Router takes messages at their due time.
type Router interface {
	// Due must put m in queues or park it, in the open batch. m is valid during the call.
	Due(l *Lane, m *message.Message)
}

// Options tunes a Scheduler. Zero fields take their defaults.
type Options struct {
	Wheel     timewheel.Options
	ParkTime  time.Duration // how long a message stays parked; the default is 7 days
	ParkBytes int64         // how much may be parked; the default is 1 GiB
	Log       *slog.Logger
}

// Scheduler is the pending and the parked messages of a broker.
//
// A turn is Dispatch, then any operations, then Flush and the commit of the batch.
type Scheduler struct {
	Options
	tx     *store.Tx
	bodies *bodies.Store
	router Router
	now    int64

	pending *timewheel.Wheel
	parking
	sequence *store.Counter

	laneIDs  *store.Counter
	lanes    map[uint64]*Lane
	byName   map[laneName]*Lane
	idle     timewheel.Levels[*Lane]
	dropping fifo.List[*Lane]

	message message.Message
	value   []byte
}

// Open loads the lanes and their counts. It reads no message.
func Open(tx *store.Tx, b *bodies.Store, router Router, o Options) (s *Scheduler, err error) {
	o.ParkTime = cmp.Or(o.ParkTime, 7*24*time.Hour)
	o.ParkBytes = cmp.Or(o.ParkBytes, 1<<30)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	s = &Scheduler{
		Options: o, tx: tx, bodies: b, router: router,
		sequence: store.NewCounter(tx, "message", 1<<20), laneIDs: store.NewCounter(tx, "lane", 1),
		lanes: map[uint64]*Lane{}, byName: map[laneName]*Lane{},
	}
	o.Wheel.Prefix = pendingPrefix
	if s.pending, err = timewheel.Open(tx.Pebble(), o.Wheel); err != nil {
		return nil, err
	}
	if err := s.openParking(); err != nil {
		return nil, err
	}
	s.loadLanes()
	return s, nil
}

var pendingPrefix = store.Timers.Prefix(nil)

// Schedule holds a message, which is copied, until the due time. A time in the past is due at once.
func (s *Scheduler) Schedule(l *Lane, due int64, m *message.Message) ID {
	key := timewheel.Key{Lane: l.id, Due: due, Seq: s.sequence.Next()}
	s.bodies.Retain(m)
	s.value = appendPending(s.value[:0], m)
	s.tx.Check(s.pending.Add(s.tx.Pebble(), key, s.value))
	s.tx.Spend(0)
	return idOf(key)
}

// Dispatch sets the time and hands over what is due, within the turn's allowance. Lanes take turns, so a burst in one
// holds up no other.
func (s *Scheduler) Dispatch(now int64) {
	s.now = now
	s.tx.Aside(housekeepingSteps, func() {
		s.clearDropped()
		s.trimParked()
		s.retireIdle()
	})
	s.tx.Check(s.pending.Advance(s.tx.Pebble(), now))
	for !s.tx.Spent() {
		timer, ok, err := s.pending.Next(s.tx.Pebble())
		if !s.tx.Check(err) || !ok || !s.tx.Check(decodePending(timer.Value, &s.message)) {
			break
		}
		l := s.lanes[timer.Lane]
		s.bodies.Release(&s.message)
		s.tx.Spend(0)
		if !l.dropped {
			s.router.Due(l, &s.message)
		}
		s.watchIdle(l)
	}
	s.message = message.Message{}
}

// housekeepingSteps is a turn's allowance for work that no client waits for.
const housekeepingSteps = 1024

// Flush ends a turn.
func (s *Scheduler) Flush() {
	s.tx.Check(s.pending.Flush(s.tx.Pebble()))
	s.flushParking()
}

// Wake is the earliest time at which a turn has anything to do here, or timewheel.Never.
func (s *Scheduler) Wake() int64 {
	if s.dropping.Len() > 0 {
		return s.now
	}
	return min(s.pending.Wake(), s.parkingWake(), s.idle.Wake())
}
