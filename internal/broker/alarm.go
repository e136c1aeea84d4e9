package broker

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/duemq/duemq/internal/memory"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
)

// The disk and the heap are read again after so much time or so many written bytes, whichever comes first. So no rate of
// publishing gets further past a mark than one turn takes it.
const (
	watchPeriod = 100 * time.Millisecond
	watchBytes  = 1 << 20
	// collectMs spaces out the collections that tell whether the memory alarm can end, since an idle heap has none.
	collectMs = 2000
)

// Alarm is a condition that an operator must know of.
type Alarm struct {
	Kind   string // one of AlarmKinds
	Detail string // a sentence for a person, with the figures
}

// AlarmKinds lists the kinds of alarm. All but parking block publishers.
var AlarmKinds = []string{"disk", "disk_critical", "memory", "parking"}

// Disk is a reading of the data folder's file system.
type Disk struct {
	Known     bool // false if the file system does not tell
	FreeBytes int64
	store.Marks
}

// raised says which alarms are.
type raised struct{ low, critical, memory, parking bool }

func (r raised) blocking() bool { return r.low || r.memory }

// condition is what the loop last found, for other goroutines. It never changes.
type condition struct {
	raised
	disk      Disk
	alarms    []Alarm
	refusal   error         // nil unless publishers are blocked
	unblocked chan struct{} // closed unless they are
}

// alarms is the loop's watch over the disk, the heap and the parked messages.
type alarms struct {
	raised raised
	disk   Disk
	public atomic.Pointer[condition]

	liveHeap            func() int64 // nil if the heap is not the broker's alone
	readAt, collectedAt int64
	writtenThen         int64
	promisedBytes       int64 // the disk that was granted since the reading
}

// Alarms returns those that are raised. It does not wait for the loop.
func (b *Broker) Alarms() []Alarm { return slices.Clone(b.core.public.Load().alarms) }

// Disk returns the last reading of the disk, which is at most a second old.
func (b *Broker) Disk() Disk { return b.core.public.Load().disk }

// Blocked returns a refusal while publishers are blocked, and otherwise nil.
func (b *Broker) Blocked() error { return b.core.public.Load().refusal }

// Unblocked is closed once publishers may go on, which may be already.
func (b *Broker) Unblocked() <-chan struct{} { return b.core.public.Load().unblocked }

// admit is the check for everything that brings about so many new bytes into the store, by whichever way.
func (c *core) admit(bytes int) error {
	if err := c.public.Load().refusal; err != nil {
		return err
	}
	if !c.claimDisk(bytes) {
		return refusal.New(refusal.Unavailable, "the broker has too little disk space for %d MiB more; send less at a time", bytes>>20)
	}
	return nil
}

// claimDisk reports whether the bytes fit above the critical mark, both in the log and in a table.
func (c *core) claimDisk(bytes int) bool {
	need := c.promisedBytes + 2*int64(bytes)
	if c.raised.critical || c.disk.Known && c.disk.FreeBytes-need < c.disk.CriticalBytes {
		return false
	}
	c.promisedBytes = need
	return true
}

// checkAlarms starts each turn.
func (c *core) checkAlarms() {
	now, written := c.raised, c.store.WrittenBytes()
	now.parking = c.scheduler.Parking().Alarm
	elapsed := c.now - c.readAt
	timely := elapsed < 0 || elapsed >= watchPeriod.Milliseconds()
	if !timely && written-c.writtenThen < watchBytes && c.promisedBytes < 2*watchBytes && now == c.raised {
		return
	}
	c.writtenThen, c.promisedBytes = written, 0
	c.readDisk(&now)
	if timely {
		c.readAt = c.now
		c.readHeap(&now)
	}
	c.announce(now)
	c.queues.PauseTimers(now.critical)
	c.scheduler.HoldsRecurring = now.blocking()
	c.wakeDiskWaiters()
}

func (c *core) readDisk(now *raised) {
	d := &c.disk
	d.FreeBytes, d.Known = c.store.FreeBytes(d.Marks)
	below := func(mark int64, already bool) bool {
		if already {
			mark = recovered(mark)
		}
		return d.Known && d.FreeBytes < mark
	}
	now.low, now.critical = below(d.LowBytes, now.low), below(d.CriticalBytes, now.critical)
	c.store.NeedSpace(below(d.LowBytes*3/2, false)) // ahead of the alarm, which garbage alone should not raise
}

// recovered is the free space at which an alarm ends. It is well above the mark, so that the alarm does not flap.
func recovered(mark int64) int64 { return mark + mark/4 }

// readHeap is the last defence. The shares bound what clients send, but not the queues and bindings that they declare.
func (c *core) readHeap(now *raised) {
	if c.liveHeap == nil {
		return
	}
	live, most := c.liveHeap(), c.shares.HeapBytes()
	now.memory = live > most/10*9 || now.memory && live > most/10*8
	if since := c.now - c.collectedAt; now.memory && (since < 0 || since >= collectMs) {
		c.collectedAt = c.now
		go runtime.GC()
	}
}

func (c *core) announce(now raised) {
	before := c.public.Load()
	next := &condition{raised: now, disk: c.disk, alarms: c.describe(now), unblocked: before.unblocked}
	switch {
	case now.low:
		next.refusal = errLowOnDisk
	case now.memory:
		next.refusal = errLowOnMemory
	}
	if now.blocking() && !before.blocking() {
		next.unblocked = make(chan struct{})
	}
	c.raised = now
	c.public.Store(next)
	if before.blocking() && !now.blocking() {
		close(next.unblocked)
	}
	forEachNew(next.alarms, before.alarms, func(a Alarm) { c.log.Error("an alarm is raised", "kind", a.Kind, "detail", a.Detail) })
	forEachNew(before.alarms, next.alarms, func(a Alarm) { c.log.Info("an alarm has ended", "kind", a.Kind) })
}

var (
	errLowOnDisk   = refusal.New(refusal.Unavailable, "low on disk")
	errLowOnMemory = refusal.New(refusal.Unavailable, "low on memory")
)

func forEachNew(alarms, others []Alarm, visit func(Alarm)) {
	for _, a := range alarms {
		if !slices.ContainsFunc(others, func(other Alarm) bool { return other.Kind == a.Kind }) {
			visit(a)
		}
	}
}

func (c *core) describe(now raised) (all []Alarm) {
	note := func(is bool, kind, format string, figures ...any) {
		if is {
			all = append(all, Alarm{kind, fmt.Sprintf(format, figures...)})
		}
	}
	if now == (raised{}) {
		return nil
	}
	free := c.disk.FreeBytes >> 20
	note(now.low, "disk", "The disk has %d MiB free. Publishers are blocked until it has %d MiB.", free, recovered(c.disk.LowBytes)>>20)
	note(now.critical, "disk_critical", "The disk has %d MiB free. Due and expired messages wait until it has %d MiB.",
		free, recovered(c.disk.CriticalBytes)>>20)
	note(now.memory, "memory", "The broker is close to its memory limit of %d MiB. Publishers are blocked.", c.shares.BudgetBytes>>20)
	note(now.parking, "parking", "Parked messages take %d MiB and have used half of their time or byte budget. Past it, the oldest are dropped.",
		c.scheduler.Parking().Bytes>>20)
	return all
}

func (c *core) openAlarms(o LimitOptions) {
	if c.disk.Marks = store.MarksFrom(o.DiskLowBytes); o.DiskLowBytes == 0 {
		c.disk.Marks = c.store.Marks()
	}
	if c.liveHeap = o.LiveHeap; o.OwnsProcess {
		c.liveHeap = memory.LiveBytes
	}
	calm := &condition{unblocked: make(chan struct{})}
	close(calm.unblocked)
	c.public.Store(calm)
}
