package store

// UsedBytes is how much of the disk the tables and the log take.
func (s *Store) UsedBytes() int64 { return int64(s.db.Metrics().DiskSpaceUsage()) }
