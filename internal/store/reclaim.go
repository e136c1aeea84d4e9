package store

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// The store is quiet when it has taken less than quietBytes in quietPeriod.
	quietPeriod = 5 * time.Second
	quietBytes  = 1 << 20
	// Garbage is worth a compaction from this size, if it is also a quarter of the tables.
	garbageBytes = 8 << 20
	// sliceBytes bounds one compaction, since no other runs beside it.
	sliceBytes = 64 << 20
)

// reclaimer gives the disk back after a drain. Pebble compacts when writes push it to, so the last deletions of a busy
// spell, and all that they delete, would otherwise stay for as long as the broker is idle.
type reclaimer struct {
	db     *pebble.DB
	seen   uint64 // the bytes written, when last looked at
	tidied uint64 // the bytes written, when last found tidy
	cancel context.CancelFunc
	ended  sync.WaitGroup
}

func startReclaimer(db *pebble.DB, log *slog.Logger) *reclaimer {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reclaimer{db: db, cancel: cancel}
	r.ended.Go(func() {
		ticker := time.NewTicker(quietPeriod)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if err := r.look(ctx); err != nil && ctx.Err() == nil {
					log.Error("cannot reclaim disk space", "error", err)
				}
			}
		}
	})
	return r
}

// look runs once in each period. Flushing and judging are a period apart, which lets Pebble size up the new table.
func (r *reclaimer) look(ctx context.Context) error {
	m := r.db.Metrics()
	written, before := m.WAL.BytesIn, r.seen
	if r.seen = written; written-before >= quietBytes {
		return nil
	}
	if unflushed := written != r.tidied; unflushed && m.Table.Local.LiveSize >= garbageBytes && (written == before || written-r.tidied >= quietBytes) {
		r.tidied = written
		_, err := r.db.AsyncFlush()
		return err
	}
	garbage := m.Table.Garbage.PointDeletionsBytesEstimate + m.Table.Garbage.RangeDeletionsBytesEstimate
	if m.Keys.TombstoneCount > 0 {
		garbage += uint64(m.Levels[0].TablesSize) // the estimates leave out what level 0 deletes in itself
	}
	if garbage < max(garbageBytes, m.Table.Local.LiveSize/4) {
		return nil
	}
	return r.compact(ctx)
}

// compact rewrites every table, a slice of the keys at a time.
func (r *reclaimer) compact(ctx context.Context) error {
	levels, err := r.db.SSTables()
	if err != nil {
		return err
	}
	tables := slices.Concat(levels...)
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Smallest.UserKey, b.Smallest.UserKey) })
	from, size := []byte{partition}, uint64(0)
	for _, table := range tables {
		if to := table.Smallest.UserKey; size >= sliceBytes && bytes.Compare(from, to) < 0 {
			if err := r.db.Compact(ctx, from, to, false); err != nil {
				return err
			}
			from, size = to, 0
		}
		size += table.Size
	}
	return r.db.Compact(ctx, from, []byte{partition + 1}, false)
}
