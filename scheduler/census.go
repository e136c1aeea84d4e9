package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/duemq/duemq/internal/store"
)

// Lengths of time, in seconds.
const (
	minute = 60
	hour   = chunkSlots
	day    = 24 * hour
)

// Census says when the pending messages of some lanes fall due.
type Census struct {
	Lanes []*LaneCensus // those that have messages, by vhost and exchange
	Bars  []Bar

	byID map[uint64]*LaneCensus
	// In seconds. Bars are a step wide from origin, but the first starts now.
	now, origin, step, end int64
	coarseFrom             int64 // the hours from the current one up to this are counted by the second
}

// LaneCensus is a lane's Count, and how many of its pending messages were due before the current second.
type LaneCensus struct {
	Count
	Overdue int64
}

// Bar counts the messages that are due at or after From, and before To.
type Bar struct{ From, To, Count int64 }

// Census starts to count the wanted lanes, with bars that cover the span from now on. It must follow a Flush, and it is
// complete after Finish.
func (s *Scheduler) Census(wanted func(*Lane) bool, span time.Duration) *Census {
	c := &Census{byID: map[uint64]*LaneCensus{}, now: s.now / 1000}
	c.layOut(int64((span + time.Second - 1) / time.Second))
	for _, l := range s.byName {
		if !s.empty(l) && wanted(l) {
			c.byID[l.id] = &LaneCensus{Count: s.count(l)}
			c.Lanes = append(c.Lanes, c.byID[l.id])
		}
	}
	c.addChanges(&s.timeline.open)
	c.addChanges(&s.timeline.closed)
	return c
}

func (c *Census) layOut(span int64) {
	switch {
	case span <= minute:
		c.step = 1
	case span <= hour:
		c.step = minute
	case span <= 2*day:
		c.step = hour
	case span <= 62*day:
		c.step = day
	default:
		c.step = 7 * day
	}
	c.origin = c.now - c.now%min(c.step, day)
	for c.end = c.origin; c.end < c.now+span; c.end += c.step {
		c.Bars = append(c.Bars, Bar{From: max(c.end, c.now) * 1000, To: (c.end + c.step) * 1000})
	}
	if c.coarseFrom = c.now/hour + 1; c.step < hour {
		c.coarseFrom = c.end/hour + 1
	}
}

func (c *Census) bySecond(hourNumber int64) bool {
	return hourNumber >= c.now/hour && hourNumber < c.coarseFrom
}

func (c *Census) add(l *LaneCensus, second, count int64) {
	if second < c.now {
		l.Overdue += count
	} else if second < c.end {
		c.Bars[(second-c.origin)/c.step].Count += count
	}
}

func (c *Census) addChanges(g *generation) {
	for id, h := range g.hours {
		switch l := c.byID[id.lane()]; {
		case l == nil:
		case c.bySecond(id.number()):
			for _, change := range h.changes {
				c.add(l, id.number()*hour+int64(change.slot), int64(change.plus))
			}
		default:
			c.add(l, id.number()*hour, h.sum)
		}
	}
}

// Finish adds the stored counts, from a snapshot that was taken when the census began. Any goroutine may call it.
func (c *Census) Finish(r store.Reader) error {
	slices.SortFunc(c.Lanes, func(a, b *LaneCensus) int { return a.compare(b.Count) })
	return cmp.Or(
		c.addChunks(r, fineChunks, c.now, c.coarseFrom*hour-1, c.add),
		c.addChunks(r, coarseChunks, 0, c.end/hour, func(l *LaneCensus, hourNumber, count int64) {
			if !c.bySecond(hourNumber) {
				c.add(l, hourNumber*hour, count)
			}
		}))
}

// addChunks reads the whole chunks of one grain that hold the slots from first to last.
func (c *Census) addChunks(r store.Reader, grain uint64, first, last int64, add func(l *LaneCensus, slot, count int64)) error {
	var damage error
	lower, upper := timelineKey(grain, chunkOf(0, first)), timelineKey(grain, chunkOf(0, last+chunkSlots))
	err := store.Scan(r, lower, upper, func(key, value []byte) bool {
		id := chunkID(store.Number(key, 1))
		if l := c.byID[id.lane()]; l != nil {
			damage = readChunk(value, func(slot, count int64) { add(l, id.number()*chunkSlots+slot, count) })
		}
		return damage == nil
	})
	return cmp.Or(err, damage)
}
