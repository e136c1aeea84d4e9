package broker

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/duemq/duemq/internal/fifo"
	"github.com/duemq/duemq/internal/memory"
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

	// A session may have this part of what is left for all of them, but always a little. So the more clients stall, the
	// less each can pin, and one that reads goes on.
	outgoingShare     = 16
	leastBacklogBytes = 16 << 10
	// slowWrite is how long a write may take before the events behind it stop sharing their queues' pages.
	slowWrite = 100 * time.Millisecond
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
	account      *memory.Account // nil if it is charged to none
	chargedBytes int64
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

	account atomic.Pointer[memory.Account]
	watched atomic.Bool // the loop wants to hear when the next chunk is written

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
	size := int64(eventBytes + len(e.record) + len(e.body))
	if o.session.core.unpostedBytes += size; e.Kind == Deliver {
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

func (o *Outbox) hasRoomForDeliveries() bool {
	return o.hasRoom(o.emitted.deliveryBytes, &o.doneDeliveryBytes, deliveryBacklogBytes)
}

func (o *Outbox) hasRoomForReplies() bool {
	return o.hasRoom(o.emitted.replyBytes, &o.doneReplyBytes, replyBacklogBytes)
}

func (o *Outbox) hasRoom(emitted int64, done *atomic.Int64, most int64) bool {
	most = min(most, max(o.session.core.outgoingFree()/outgoingShare, leastBacklogBytes))
	if emitted-done.Load() < most {
		return true
	}
	o.stalled = true
	o.watched.Store(true)
	return emitted-done.Load() < most // the writer may have finished before it was watched
}

// ChargeTo has the events from now on count against an account until they are written.
func (o *Outbox) ChargeTo(account *memory.Account) { o.account.Store(account) }

func (o *Outbox) charge(chunk *Chunk) {
	if chunk.account = o.account.Load(); chunk.account == nil {
		return
	}
	chunk.chargedBytes = chunk.deliveryBytes + chunk.replyBytes + eventBytes*int64(cap(chunk.Events)-len(chunk.Events))
	chunk.account.Add(chunk.chargedBytes)
	if chunk.account.Waited() > slowWrite {
		// A record would keep its whole page in memory, which is a hundred times what it is counted as.
		for i := range chunk.Events {
			chunk.Events[i].record = bytes.Clone(chunk.Events[i].record)
		}
	}
}

// postEvents hands the turn's events to the writers, once its batch is committed.
func (c *core) postEvents() {
	for _, s := range c.speaking {
		chunk := s.open
		s.open = nil
		chunk.after = min(chunk.after, c.tx.Committed()) // a turn that wrote nothing took no number
		s.charge(chunk)
		after := chunk.after
		s.mu.Lock()
		s.posted.Push(chunk)
		s.mu.Unlock()
		c.store.AfterSync(after, s.awaken)
	}
	clear(c.speaking)
	c.speaking, c.unpostedBytes = c.speaking[:0], 0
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
		if chunk.account != nil {
			chunk.account.Give(chunk.chargedBytes)
		}
		report = report || chunk.receipts > 0
		clear(chunk.Events)
		*chunk = Chunk{Events: chunk.Events[:0]}
		chunks.Put(chunk)
	}
	if len(done) > 0 && o.watched.Swap(false) || report {
		o.session.broker.send(arrival{session: o.session})
	}
}

// Release says that the writer has finished. Deliveries that need no ack and were never written go back to their
// queues.
func (o *Outbox) Release() {
	o.released.Store(true)
	o.session.broker.send(arrival{session: o.session})
}
