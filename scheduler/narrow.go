package scheduler

import "slices"

// Narrow leaves in the selection only the exchanges that keep accepts. It may be called off the scheduler's goroutine.
func (sel *Selection) Narrow(keep func(exchange string) bool) {
	sel.lanes = slices.DeleteFunc(sel.lanes, func(l *Lane) bool { return !keep(l.exchange) })
}
