package scheduler

import (
	"cmp"

	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/timewheel"
)

// How many messages a Reckoning reads before it settles for bounds. One that is found by its key costs a lookup, and
// one with a long record counts as several.
const (
	reckonedMessages = 30_000
	reckonedKeys     = 5_000
	reckonedBytes    = 512
)

// Estimate bounds a number of messages. It is exact if the two are equal.
type Estimate struct{ Least, Most int64 }

// Plus adds two estimates.
func (e Estimate) Plus(d Estimate) Estimate { return Estimate{e.Least + d.Least, e.Most + d.Most} }

// Reckoning counts the messages of a Selection, in a time that does not grow with their number. Kept counts are exact
// for lanes and, of pending messages, for whole seconds. Anything finer is read, up to a limit.
type Reckoning struct {
	selection *Selection
	census    Census // each lane's Pending is its messages, in whichever state, within the seconds below

	// The seconds that cover the selection's times, and the whole hours among them. Neither includes its end.
	from, to, fromHour, toHour int64
	timed                      bool
}

// Reckon starts to count. It must follow a Flush.
func (s *Scheduler) Reckon(sel *Selection) *Reckoning {
	r := &Reckoning{selection: sel, census: Census{byID: map[uint64]*LaneCensus{}}}
	r.timed = sel.State == Pending && (sel.From > 0 || sel.To != nil)
	r.from, r.to = sel.From/1000, (min(sel.before, noRun)+999)/1000
	r.fromHour, r.toHour = (r.from+hour-1)/hour, r.to/hour
	for _, l := range sel.lanes {
		if r.census.byID[l.id] = new(LaneCensus); !r.timed {
			r.census.byID[l.id].Pending = s.wheel(sel.State).Len(l.id)
		}
	}
	if r.timed {
		r.addChanges(&s.timeline.open)
		r.addChanges(&s.timeline.closed)
	}
	return r
}

func (r *Reckoning) whole(hourNumber int64) bool {
	return hourNumber >= r.fromHour && hourNumber < r.toHour
}

func (r *Reckoning) addHour(l *LaneCensus, hourNumber, count int64) {
	if r.whole(hourNumber) {
		l.Pending += count
	}
}

func (r *Reckoning) addSecond(l *LaneCensus, second, count int64) {
	if second >= r.from && second < r.to && !r.whole(second/hour) {
		l.Pending += count
	}
}

func (r *Reckoning) addChanges(g *generation) {
	for id, h := range g.hours {
		switch l, number := r.census.byID[id.lane()], id.number(); {
		case l == nil:
		case r.whole(number):
			l.Pending += h.sum
		case number == r.from/hour || number == r.to/hour:
			for _, change := range h.changes {
				r.addSecond(l, number*hour+int64(change.slot), int64(change.plus))
			}
		}
	}
}

func (r *Reckoning) addChunks(reader store.Reader) error {
	if !r.timed || r.from >= r.to {
		return nil
	}
	err := r.census.addChunks(reader, fineChunks, r.from, r.from, r.addSecond)
	if r.to/hour != r.from/hour {
		err = cmp.Or(err, r.census.addChunks(reader, fineChunks, r.to, r.to, r.addSecond))
	}
	return cmp.Or(err, r.census.addChunks(reader, coarseChunks, r.from/hour, r.toHour, r.addHour))
}

// Finish gives the estimate for each lane that the selection still has, from a snapshot that was taken when the
// reckoning began. Any goroutine may call it.
func (r *Reckoning) Finish(reader store.Reader, visit func(*Lane, Estimate)) error {
	if err := r.addChunks(reader); err != nil {
		return err
	}
	sel, budget := r.selection, reckonedMessages
	if len(sel.Key) > 0 {
		budget = reckonedKeys
	}
	bySecond := r.timed && sel.From%1000 == 0 && (sel.To == nil || sel.before%1000 == 0)
	kept := (bySecond || sel.From == 0 && sel.To == nil) && sel.RoutingKey == nil && len(sel.Key) == 0 && sel.Reason == 0
	for _, l := range sel.lanes {
		e := Estimate{Most: r.census.byID[l.id].Pending}
		if kept {
			e.Least = e.Most
		} else if err := r.read(reader, l, &e, &budget); err != nil {
			return err
		}
		visit(l, e)
	}
	return nil
}

// read narrows an estimate by looking at messages, for as long as the budget lasts.
func (r *Reckoning) read(reader store.Reader, l *Lane, e *Estimate, budget *int) error {
	if e.Most == 0 || *budget <= 0 {
		return nil
	}
	err := r.selection.scan(reader, l, timewheel.Key{}, func(t timewheel.Timer, matches bool) bool {
		if matches {
			e.Least++
		} else {
			e.Most--
		}
		*budget -= 1 + len(t.Value)/reckonedBytes
		return *budget > 0
	})
	if *budget > 0 {
		e.Most = e.Least
	}
	return err
}
