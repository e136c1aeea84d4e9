package broker

import (
	"fmt"
	"sync/atomic"

	"github.com/duemq/duemq/internal/fifo"
	"github.com/duemq/duemq/internal/memory"
	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/internal/wire"
	"github.com/duemq/duemq/queue"
)

const modestBodyBytes = 1 << 20

// LimitOptions says how much of the machine the broker may take. Zero fields follow the machine.
type LimitOptions struct {
	MemoryBytes    int64
	DiskLowBytes   int64 // the free space below which publishers are blocked
	MaxConnections int   // over AMQP
	// OwnsProcess lets the broker set Go's memory limit, and take the whole heap for its own.
	OwnsProcess bool

	// Shares is what Divide returned, if the caller needed it before the broker.
	Shares *memory.Shares
	// LiveHeap is a seam for tests.
	LiveHeap func() int64
}

// Divide checks the options and shares out the memory, unless that is done already.
func (o LimitOptions) Divide() (*memory.Shares, error) {
	if o.Shares != nil {
		return o.Shares, nil
	}
	if o.MaxConnections < 0 {
		return nil, fmt.Errorf("a limit of %d connections is negative; give a positive one, or none", o.MaxConnections)
	}
	if o.DiskLowBytes != 0 && o.DiskLowBytes < store.MinLowBytes {
		return nil, fmt.Errorf("a free disk limit of %d bytes is too low; give at least %d MiB, or none", o.DiskLowBytes, store.MinLowBytes>>20)
	}
	budget, err := memory.ChooseBudget(o.MemoryBytes)
	if err != nil {
		return nil, err
	}
	if o.OwnsProcess {
		budget.Enforce()
	}
	return memory.Divide(budget, o.MaxConnections), nil
}

// limits is what the loop keeps of the broker-wide bounds.
type limits struct {
	shares           *memory.Shares
	unpostedBytes    int64 // of this turn's events
	transactionBytes int64
	transacting      map[*Session]struct{}
	diskWaiters      []*Session
	getters          fifo.List[*Session] // those that await room
	backlogBytes     int64               // the commands that are charged to the outgoing share
}

// pressure is a session's part in those bounds.
type pressure struct {
	countedTxBytes int
	awaitsDisk     bool
	awaitsRoom     bool // for the body that a get has found

	blocked   atomic.Bool // by its reader
	heldUp    atomic.Bool // by the loop
	abandoned atomic.Bool
}

// Shares is the broker's memory budget, for the listeners to draw on.
func (b *Broker) Shares() *memory.Shares { return b.core.shares }

// openLimits also gives the queues their part, in o.
func (c *core) openLimits(o *Options) (err error) {
	if c.shares, err = o.Limits.Divide(); err != nil {
		return err
	}
	c.transacting = map[*Session]struct{}{}
	c.openAlarms(o.Limits)
	o.Queues.Room = queue.Room{Consumers: c.shares.Consumers, HeldBytes: c.shares.HeldBytes, Crowded: c.crowded}
	if o.Limits.OwnsProcess {
		c.log.Info("limits", "memory_mib", c.shares.BudgetBytes>>20, "memory_from", c.shares.Source, "disk_free_mib", c.disk.LowBytes>>20,
			"amqp_connections", c.shares.Connections.Most, "http_connections", c.shares.HTTPConnections.Most)
	}
	return nil
}

func (c *core) outgoingFree() int64 { return c.shares.Outgoing.Free() - c.unpostedBytes }

// crowded reports whether a body must wait until others have been written. Modest ones may overdraw the share, so that
// a few of the largest, on their way to busy consumers, do not hold them up.
//
// Charged commands do not count: they may themselves be waiting for a delivery, or for the disk that it would free.
func (c *core) crowded(bodyBytes int) bool {
	free := c.outgoingFree() + c.backlogBytes
	if bodyBytes <= modestBodyBytes {
		free += message.MaxBody + c.shares.Outgoing.Size()/8
	}
	return free <= 0
}

// Blocked reports whether the connection has published during an alarm, and waits for its end. Any goroutine may ask.
func (s *Session) Blocked() bool { return s.blocked.Load() || s.heldUp.Load() }

// SetBlocked is for the connection's reader. It wakes the writer.
func (s *Session) SetBlocked(blocked bool) {
	s.blocked.Store(blocked)
	s.awaken()
}

// Abandon says that the client has gone. Its commands still run, but if one would have to wait for the disk, the session ends instead.
func (s *Session) Abandon() {
	s.abandoned.Store(true)
	s.broker.send(arrival{session: s})
}

// mustWait reports whether the next command has no room, for its reply or on the disk.
//
// The reader stops publishers when an alarm is raised. What it had passed on by then still runs if it fits, so that the
// acks behind it do too.
func (s *Session) mustWait() bool {
	if !s.released.Load() && !s.hasRoomForReplies() {
		s.chargeBacklog()
		return true
	}
	batch := s.backlog.Front()
	if batch.next == len(batch.commands) {
		return false
	}
	cmd := &batch.commands[batch.next]
	if cmd.cause != wire.IDBasicPublish || s.core.claimDisk(len(cmd.message.Body)) {
		if s.heldUp.Load() {
			s.heldUp.Store(false)
			s.awaken()
		}
		return false
	}
	if s.abandoned.Load() {
		s.Close(nil)
		return false
	}
	if s.core.raised.low {
		s.heldUp.Store(true)
		s.awaken() // each time, so that the writer looks whether the client is still there
	}
	if !s.awaitsDisk {
		s.awaitsDisk = true
		s.core.diskWaiters = append(s.core.diskWaiters, s)
	}
	return true
}

// chargeBacklog counts the commands that wait for a client to read among what it has not read. Otherwise it would keep
// other publishers from the memory for incoming bytes.
func (s *Session) chargeBacklog() {
	account := s.account.Load()
	for range s.backlog.Len() {
		batch := s.backlog.Pop()
		if account != nil && batch.account == nil {
			batch.account, batch.chargedBytes = account, batch.parcel.Free()
			account.Add(batch.chargedBytes)
			s.core.backlogBytes += batch.chargedBytes
		}
		s.backlog.Push(batch)
	}
}

func (c *core) wakeDiskWaiters() {
	for _, s := range c.diskWaiters {
		s.awaitsDisk = false
		s.schedule()
	}
	clear(c.diskWaiters)
	c.diskWaiters = c.diskWaiters[:0]
}

// checkDiskForCommit refuses a transaction whose messages, published before an alarm, no longer fit.
func (ch *Channel) checkDiskForCommit() error {
	if t := ch.transaction; t != nil && len(t.messages) > 0 && !ch.session.core.claimDisk(t.bytes) {
		return refusal.New(refusal.Conflict, "the broker has too little disk space for this transaction")
	}
	return nil
}

// countTransactions follows each run of a session.
func (s *Session) countTransactions() {
	if s.txBytes == s.countedTxBytes {
		return
	}
	s.core.transactionBytes += int64(s.txBytes - s.countedTxBytes)
	if s.countedTxBytes = s.txBytes; s.txBytes > 0 {
		s.core.transacting[s] = struct{}{}
	} else {
		delete(s.core.transacting, s)
	}
}

// trimTransactions ends the largest open transactions while all together hold too much. Refusing the latest instead would
// let one that is never committed keep everybody else out.
func (c *core) trimTransactions() {
	for c.transactionBytes > c.shares.TransactionBytes {
		var largest *Channel
		for s := range c.transacting {
			for ch := range s.channels {
				if ch.transaction != nil && (largest == nil || ch.transaction.bytes > largest.transaction.bytes) {
					largest = ch
				}
			}
		}
		if largest == nil {
			return
		}
		before, s := c.transactionBytes, largest.session
		largest.fail(refusal.New(refusal.Invalid, "open transactions hold more than %d MiB, and this is the largest; commit more often",
			c.shares.TransactionBytes>>20), 0)
		if s.countTransactions(); c.transactionBytes == before {
			return // its rollback waits behind other work
		}
	}
}
