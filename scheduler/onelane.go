package scheduler

// CountOf is how many messages an exchange name has. It makes no lane.
func (s *Scheduler) CountOf(vhost, exchange string) Count {
	if l := s.byName[laneName{vhost, exchange}]; l != nil {
		return s.count(l)
	}
	return Count{VHost: vhost, Exchange: exchange}
}

// DropLane ends the pending and the parked messages of an exchange name at once. Later turns clear them away.
func (s *Scheduler) DropLane(vhost, exchange string) {
	if l := s.byName[laneName{vhost, exchange}]; l != nil {
		delete(s.byName, l.laneName)
		s.idle.Remove(&l.idle)
		l.dropped = true
		s.storeLane(l)
		s.dropping.Push(l)
	}
}
