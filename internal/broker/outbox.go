package broker

import (
	"sync"
	"sync/atomic"

	"github.com/duemq/duemq/internal/fifo"
	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/wire"
	"github.com/duemq/duemq/queue"
)

const (
	// Above so many unwritten bytes of deliveries, a session's consumers get no more. Above so many of other events, its
	// commands wait. They are counted apart so that a client which publishes without reading cannot deadlock on its
	// own deliveries.
	deliveryBacklogBytes = 3 * unsyncedBytes // what waits for a sync is not the client's delay
	replyBacklogBytes    = 8 << 20
	eventBytes           = 160
)

// EventKind says which fields of an Event are set.
type EventKind uint8

// The kinds of event.
const (
	Deliver EventKind = iota // Consumer, Tag, Redelivered and a message
	Got                      // Tag, Redelivered, Left and a message
	Return                   // a message
	Ack                      // Tag, Multiple
	Nack                     // Tag
	Reply                    // Method, which is nil for a last event with nothing to say
	Failed                   // Err and Cause; the channel has closed, or with channel 0 the session
)

// Event is something to tell a client.
type Event struct {
	Kind                        EventKind
	Redelivered, Multiple, Last bool
	Channel                     uint16
	Left                        uint32
	Tag                         uint64
	Consumer                    string
	Method                      wire.Method
	Err                         error
	Cause                       wire.MethodID

	returns      uint32
	record, body []byte
}

// Message decodes the event's message, which is work for the connection and not for the loop.
func (e *Event) Message(m *message.Message) error {
	if err := m.Decode(e.record); err != nil {
		return err
	}
	if m.BodyRef != 0 {
		m.Body = e.body
	}
	if e.returns > 0 {
		m.SetHeader("x-delivery-count", wire.Int64(int64(e.returns)))
	}
	return nil
}

// Chunk is the events that one turn has for one session.
type Chunk struct {
	Events []Event
	after  uint64 // the batch that must be synced before they are sent
	load
	report bool // the loop wants to hear when they are written
}

// load is how much is on its way to a client.
type load struct{ deliveryBytes, replyBytes, receipts int64 }

var chunks = sync.Pool{New: func() any { return new(Chunk) }}

// Outbox carries events from the loop to a connection's writer.
type Outbox struct {
	session *Session
	wake    chan struct{}
	awaken  func()

	// The loop's.
	open     *Chunk
	emitted  load
	receipts fifo.List[queue.Receipt]
	settled  int64 // receipts
	stalled  bool  // something waits for the writer

	mu     sync.Mutex
	posted fifo.List[*Chunk]

	// The writer's.
	doneDeliveryBytes, doneReplyBytes, writtenReceipts atomic.Int64
	released                                           atomic.Bool
}

func (o *Outbox) init(s *Session) {
	o.session, o.wake = s, make(chan struct{}, 1)
	o.awaken = func() { nudge(o.wake) }
}

func (o *Outbox) emit(e *Event, after uint64) {
	if o.open == nil {
		o.open = chunks.Get().(*Chunk)
		o.session.core.speaking = append(o.session.core.speaking, o.session)
	}
	o.open.Events = append(o.open.Events, *e)
	o.open.after = max(o.open.after, after)
	if size := int64(eventBytes + len(e.record) + len(e.body)); e.Kind == Deliver {
		o.open.deliveryBytes += size
		o.emitted.deliveryBytes += size
	} else {
		o.open.replyBytes += size
		o.emitted.replyBytes += size
	}
}

// confirm acknowledges a publish, as part of the acknowledgement before it if there is one.
func (o *Outbox) confirm(channel uint16, tag uint64) {
	if o.open != nil {
		if last := &o.open.Events[len(o.open.Events)-1]; last.Kind == Ack && last.Channel == channel {
			last.Tag, last.Multiple = tag, true
			return
		}
	}
	o.emit(&Event{Kind: Ack, Channel: channel, Tag: tag}, o.session.core.tx.Number())
}

// await keeps the receipt of the event just emitted, to be settled when that is written.
func (o *Outbox) await(r queue.Receipt) {
	o.receipts.Push(r)
	o.open.receipts++
}

func (o *Outbox) deliveryBacklog() int64 { return o.emitted.deliveryBytes - o.doneDeliveryBytes.Load() }
func (o *Outbox) replyBacklog() int64    { return o.emitted.replyBytes - o.doneReplyBytes.Load() }

func (o *Outbox) hasRoomForDeliveries() bool {
	return o.room(o.deliveryBacklog() < deliveryBacklogBytes)
}
func (o *Outbox) hasRoomForReplies() bool { return o.room(o.replyBacklog() < replyBacklogBytes) }

func (o *Outbox) room(has bool) bool {
	o.stalled = o.stalled || !has
	return has
}

// postEvents hands the turn's events to the writers, once its batch is committed.
func (c *core) postEvents() {
	for _, s := range c.speaking {
		chunk := s.open
		s.open = nil
		chunk.after = min(chunk.after, c.tx.Committed()) // a turn that wrote nothing took no number
		chunk.report = s.stalled || chunk.receipts > 0 || s.deliveryBacklog() >= deliveryBacklogBytes || s.replyBacklog() >= replyBacklogBytes
		after := chunk.after
		s.mu.Lock()
		s.posted.Push(chunk)
		s.mu.Unlock()
		c.store.AfterSync(after, s.awaken)
	}
	clear(c.speaking)
	c.speaking = c.speaking[:0]
}

// catchUp acts on the writer's progress.
func (o *Outbox) catchUp() {
	released := o.released.Load() // read first: once it is set, the count below is final
	for written := o.writtenReceipts.Load(); o.settled < written && o.receipts.Len() > 0; o.settled++ {
		o.receipts.Pop().Settle(queue.Acked)
	}
	for released && o.receipts.Len() > 0 {
		o.receipts.Pop().Settle(queue.Failed)
	}
	if o.stalled {
		o.stalled = false
		for ch := range o.session.channels {
			ch.ledger.Resume()
		}
	}
}

// Wake signals that Take may have something.
func (o *Outbox) Wake() <-chan struct{} { return o.wake }

// Take returns the next chunk if it may be sent now, or nil. Each must be given back to Done, in order.
func (o *Outbox) Take() *Chunk {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.posted.Len() == 0 || o.posted.Front().after > o.session.broker.store.Synced() {
		return nil
	}
	return o.posted.Pop()
}

// Done gives chunks back, and says whether they were written. After one that was not, none may be.
func (o *Outbox) Done(done []*Chunk, written bool) {
	report := false
	for _, chunk := range done {
		o.doneDeliveryBytes.Add(chunk.deliveryBytes)
		o.doneReplyBytes.Add(chunk.replyBytes)
		if written {
			o.writtenReceipts.Add(chunk.receipts)
		}
		report = report || chunk.report
		clear(chunk.Events)
		*chunk = Chunk{Events: chunk.Events[:0]}
		chunks.Put(chunk)
	}
	if report {
		o.session.broker.send(arrival{session: o.session})
	}
}

// Release says that the writer has finished. Deliveries that need no ack and were never written go back to their
// queues.
func (o *Outbox) Release() {
	o.released.Store(true)
	o.session.broker.send(arrival{session: o.session})
}
