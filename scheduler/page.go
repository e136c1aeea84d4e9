package scheduler

import (
	"bytes"
	"container/heap"
	"encoding/base64"

	"github.com/duemq/duemq/internal/bodies"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/timewheel"
)

const (
	// A page ends once it has this many bytes, or has passed over this many messages that do not match.
	pageBytes  = 8 << 20
	pageMisses = 50_000
	// One read of a lane takes at most so many messages, and stops after so many bytes.
	runMessages = 512
	runBytes    = 256 << 10
)

// A cursor is the place of the first message that no page has looked at yet.
func formatCursor(at timewheel.Key) string {
	return base64.RawURLEncoding.EncodeToString(appendPlace(nil, at))
}

func parseCursor(cursor string) (timewheel.Key, error) {
	if cursor == "" {
		return timewheel.Key{}, nil
	}
	place, err := base64.RawURLEncoding.Strict().DecodeString(cursor)
	if err != nil || len(place) != placeBytes || readPlace(0, place).Due < 0 {
		return timewheel.Key{}, refusal.New(refusal.Invalid, "the cursor is not one that a listing gave; pass next_cursor on unchanged")
	}
	return readPlace(0, place), nil
}

// Page visits up to limit messages in due order, with their bodies and in memory of their own. It starts at a cursor,
// which is "" for the first page, and returns the next one, which is "" after the last.
func (sel *Selection) Page(r store.Reader, cursor string, limit int, visit func(*Entry)) (next string, err error) {
	from, err := parseCursor(cursor)
	if err != nil {
		return "", err
	}
	var runs runHeap
	for _, l := range sel.lanes {
		run := &run{lane: l, next: from, length: min(limit/len(sel.lanes)+1, runMessages)}
		if err := run.fill(r, sel); err != nil {
			return "", err
		}
		if len(run.timers) > 0 {
			heap.Push(&runs, run)
		}
	}
	for misses, filled := 0, int64(0); len(runs) > 0; {
		l, t := runs[0].lane, runs[0].timers[0]
		if t.Value != nil && (limit == 0 || filled >= pageBytes) || misses == pageMisses {
			return formatCursor(t.Key), nil
		}
		if t.Value == nil {
			misses++
		} else {
			e, err := sel.load(r, l, t)
			if err != nil {
				return "", err
			}
			limit, filled = limit-1, filled+size(&e.Message)
			visit(e)
		}
		if err := runs.advance(r, sel); err != nil {
			return "", err
		}
	}
	return "", nil
}

func (sel *Selection) load(r store.Reader, l *Lane, t timewheel.Timer) (*Entry, error) {
	e := new(Entry)
	if err := e.decode(sel.State, l, t); err != nil {
		return nil, err
	}
	return e, bodies.LoadFrom(r, &e.Message)
}

// run is the next messages of one lane. Its reads start short and double, so thousands of lanes cost a message each,
// and the one that fills the page costs a few reads.
type run struct {
	lane   *Lane
	timers []timewheel.Timer // with no value if they do not match
	next   timewheel.Key
	length int
	more   bool
}

func (run *run) fill(r store.Reader, sel *Selection) error {
	held := 0
	run.more = false
	err := sel.scan(r, run.lane, run.next, func(t timewheel.Timer, matches bool) bool {
		kept := timewheel.Timer{Key: t.Key}
		if matches {
			kept.Value = bytes.Clone(t.Value)
		}
		run.timers, run.next, held = append(run.timers, kept), after(t.Key), held+len(kept.Value)
		run.more = len(run.timers) >= run.length || held >= runBytes
		return !run.more
	})
	run.length = min(2*run.length, runMessages)
	return err
}

// runHeap orders runs that are not empty by their first messages.
type runHeap []*run

// advance drops the first message of all.
func (h *runHeap) advance(r store.Reader, sel *Selection) (err error) {
	first := (*h)[0]
	if first.timers = first.timers[1:]; len(first.timers) == 0 && first.more {
		err = first.fill(r, sel)
	}
	if len(first.timers) == 0 {
		heap.Pop(h)
	} else {
		heap.Fix(h, 0)
	}
	return err
}

func (h *runHeap) Len() int           { return len(*h) }
func (h *runHeap) Less(i, j int) bool { return byDue((*h)[i].timers[0].Key, (*h)[j].timers[0].Key) < 0 }
func (h *runHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runHeap) Push(x any)         { *h = append(*h, x.(*run)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
