package scheduler

import "iter"

// EveryCount walks the lanes in no order. They may change between its steps.
func (s *Scheduler) EveryCount() iter.Seq[Count] {
	return func(yield func(Count) bool) {
		for _, l := range s.byName {
			if !yield(s.count(l)) {
				return
			}
		}
	}
}
