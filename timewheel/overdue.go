package timewheel

// Overdue is the due time of a lane's earliest timer, if that is due and has not fired, or else Never. It reads the
// store only for a lane that is behind and has nothing in RAM.
func (w *Wheel) Overdue(r Reader, laneID uint64) (due int64, err error) {
	l := w.lanes[laneID]
	if l == nil || !l.hasTurn {
		return Never, nil
	}
	for _, e := range l.ready {
		if _, removed := l.removed[positionOf(e)]; !removed {
			return e.due, nil
		}
	}
	due = Never
	err = List(r, w.Prefix, Key{l.id, l.horizon.due, l.horizon.seq}, w.now+1, func(t Timer) bool {
		due = t.Due
		return false
	})
	return due, err
}
