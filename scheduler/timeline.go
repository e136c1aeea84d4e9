package scheduler

import (
	"encoding/binary"
	"math"

	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/timewheel"
)

// timeline counts the pending messages of each lane by the second in which they are due.
//
// The counts are stored in chunks, at two grains: the seconds of an hour, and the hours of 150 days. Rewriting those for
// each message would cost more than the message. So a turn writes its changes as one record of a log, and keeps them in
// RAM too, by hour. Every few seconds that generation of changes is closed, and the next turns fold it into the chunks,
// some hours at a time, and then delete its part of the log.
//
// Invariant: the true count is that in the chunks plus the changes in RAM, and the log can restore the latter.
type timeline struct {
	tx      *store.Tx
	numbers *store.Counter // of log records
	turn    []note
	record  []byte

	open, closed generation
	unfolded     []chunkID // of closed, in order
	interrupted  bool      // a record says how far the fold has come
	pace         int       // hours to fold in the next turn, beyond the least
	slots        [chunkSlots]int64
}

// note is a change in the count of one lane and second.
type note struct {
	lane         uint64
	second, plus int64
}

const chunkSlots = 3600

// chunkID is a chunk's number in time, which at the fine grain is an hour, and then its lane.
type chunkID uint64

func chunkOf(lane uint64, slot int64) chunkID { return chunkID(uint64(slot/chunkSlots)<<32 | lane) }
func (id chunkID) lane() uint64               { return uint64(id & math.MaxUint32) }
func (id chunkID) number() int64              { return int64(id >> 32) }

// change adds to one slot of a chunk.
type change struct{ slot, plus int32 }

type hourChanges struct {
	changes []change
	sum     int64
}

// generation is the changes in a run of log records.
type generation struct {
	hours       map[chunkID]*hourChanges
	changes     int
	first, last uint64 // log records; 0 if there are none
	records     int
	since       int64
}

// The kinds of record, which follow the space in a key.
const (
	fineChunks = iota
	coarseChunks
	logRecords
	foldProgress
)

var progressKey = store.Timeline.Prefix(nil, foldProgress)

func timelineKey[N ~uint64](kind uint64, n N) []byte {
	return store.Timeline.Prefix(nil, kind, uint64(n))
}

func openTimeline(tx *store.Tx) *timeline {
	t := &timeline{tx: tx, numbers: store.NewCounter(tx, "timeline", 1<<20)}
	progress, interrupted := tx.Read(progressKey)
	r := store.Record{Rest: progress}
	lastClosed, foldedBelow := r.Uint(), chunkID(r.Uint())
	if t.interrupted = interrupted; interrupted {
		tx.Check(r.Err())
	}
	for key, value := range tx.Scan(store.Timeline.Prefix(nil, logRecords), progressKey) {
		number, g := store.Number(key, 1), &t.open
		if number <= lastClosed {
			g = &t.closed
		}
		g.logged(number, 0)
		tx.Check(readNotes(value, func(n note) {
			if g == &t.open || chunkOf(n.lane, n.second) >= foldedBelow {
				g.add(n)
			}
		}))
	}
	t.unfolded = t.closed.order()
	return t
}

// note counts a message in or out.
func (t *timeline) note(at timewheel.Key, plus int64) {
	n := note{at.Lane, at.Due / 1000, plus}
	if last := len(t.turn) - 1; last >= 0 && t.turn[last].lane == n.lane && t.turn[last].second == n.second {
		t.turn[last].plus += plus
		return
	}
	t.turn = append(t.turn, n)
}

// flush logs the turn's changes.
func (t *timeline) flush(now int64) {
	if len(t.turn) == 0 {
		return
	}
	hours := len(t.open.hours)
	t.record = store.Timeline.Prefix(t.record[:0], logRecords, t.numbers.Next())
	keyBytes, before := len(t.record), int64(0)
	for _, n := range t.turn {
		t.record = binary.AppendVarint(binary.AppendVarint(binary.AppendUvarint(t.record, n.lane), n.second-before), n.plus)
		before = n.second
		t.open.add(n)
	}
	t.tx.Put(t.record[:keyBytes], t.record[keyBytes:])
	t.open.logged(store.Number(t.record, 1), now)
	// Folding at least as fast as the open generation grows is what bounds that.
	t.pace = len(t.open.hours) - hours + len(t.turn)/32
	t.turn = t.turn[:0]
}

func readNotes(record []byte, visit func(note)) error {
	r := store.Record{Rest: record}
	signed := func() int64 { // the zigzag of binary.AppendVarint
		n := r.Uint()
		return int64(n>>1) ^ -int64(n&1)
	}
	for second := int64(0); len(r.Rest) > 0; {
		lane := r.Uint()
		second += signed()
		plus := signed()
		if r.Err() != nil || second < 0 {
			return store.ErrDamaged
		}
		visit(note{lane, second, plus})
	}
	return nil
}

func (g *generation) logged(number uint64, now int64) {
	if g.records == 0 {
		g.first, g.since = number, now
	}
	g.last = number
	g.records++
}

func (g *generation) add(n note) {
	id := chunkOf(n.lane, n.second)
	h := g.hours[id]
	if h == nil {
		if h = new(hourChanges); g.hours == nil {
			g.hours = map[chunkID]*hourChanges{}
		}
		g.hours[id] = h
	}
	h.changes = append(h.changes, change{int32(n.second % chunkSlots), int32(n.plus)})
	h.sum += n.plus
	g.changes++
}
