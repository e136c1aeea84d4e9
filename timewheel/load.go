package timewheel

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// pageBytes ends a read early when values are large.
	pageBytes = 1 << 20
	// readsAhead is how many pages one Advance reads before their time.
	readsAhead = 4

	// The search for a lane's next timer goes a second at a time. It gives up after so many probes, or after stepping
	// over so many cancelled timers, and carries on when that time draws near.
	probeMs    = 1000
	probeLimit = 512
	stepLimit  = 4096
)

type pageTimer struct {
	at  position
	end int // of its value in the scratch buffer
}

// nextRead is when the earliest lane must be read: ahead of time while the window has room, else on the dot.
func (w *Wheel) nextRead() int64 {
	if len(w.far) == 0 {
		return Never
	}
	due := w.far[0].horizon.due
	if w.bytes < w.WindowBytes/2 {
		// Waiting a little lets each read take many timers.
		return due - w.LookaheadMs/4
	}
	return due
}

// readAhead cascades from the store into RAM.
func (w *Wheel) readAhead(r Reader) error {
	for reads := 0; w.nextRead() <= w.now; {
		l := w.far[0]
		if l.horizon.due <= w.now {
			w.giveTurn(l)
			continue
		}
		if reads++; reads > readsAhead {
			break
		}
		if err := w.load(r, l, w.now+w.LookaheadMs, w.PageTimers); err != nil {
			return err
		}
	}
	return nil
}

// load reads a page of a lane's timers that are due by until, and moves its horizon past them.
func (w *Wheel) load(r Reader, l *lane, until int64, most int) error {
	bounds := w.keys.timerBounds(l.id, l.horizon, end)
	it, err := r.NewIter(bounds)
	if err != nil {
		return err
	}
	w.page, w.scratch = w.page[:0], w.scratch[:0]
	limit := w.keys.timer(l.id, position{due: until + 1})
	state := it.SeekGEWithLimit(bounds.LowerBound, limit)
	for ; state == pebble.IterValid && len(w.page) < most && len(w.scratch) < pageBytes; state = it.NextWithLimit(limit) {
		at := lastPosition(it.Key())
		if at.due > until {
			break
		}
		value, err := it.ValueAndErr()
		if err != nil {
			return errors.Join(err, it.Close())
		}
		w.scratch = append(w.scratch, value...)
		w.page = append(w.page, pageTimer{at, len(w.scratch)})
	}
	w.setHorizon(l, w.findHorizon(it, state, l, until))

	entries, values, start := make([]Entry[cached], len(w.page)), bytes.Clone(w.scratch), 0
	for i, t := range w.page {
		entries[i].Value = cached{l, t.at.seq, values[start:t.end:t.end]}
		w.hold(&entries[i], t.at.due)
		start = t.end
	}
	return it.Close()
}

// findHorizon returns a position that is not after the next timer, with bounded work: a plain Next could step over
// millions of cancelled timers in one call.
func (w *Wheel) findHorizon(it *pebble.Iterator, state pebble.IterValidityState, l *lane, until int64) position {
	for probes := 0; state == pebble.IterAtLimit; probes++ {
		if probes == probeLimit || it.Stats().ForwardStepCount[pebble.InternalIterCall] > stepLimit {
			return position{due: until + 1}
		}
		until += probeMs
		state = it.NextWithLimit(w.keys.timer(l.id, position{due: until + 1}))
	}
	if state == pebble.IterValid {
		return lastPosition(it.Key())
	}
	return end
}
