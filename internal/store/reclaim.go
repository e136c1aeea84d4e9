package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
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
	// While the disk is short, it is looked at this often, and a slice is this part of the tables, so that it fits.
	hurriedPeriod = time.Second
	hurriedSlices = 32
	// crowdedSublevels is a depth of level 0 from which more flushes would lead to a stop of all writes.
	crowdedSublevels = 100
)

// reclaimer gives the disk back after a drain. Pebble compacts when writes push it to, so the last deletions of a busy
// spell, and all that they delete, would otherwise stay for as long as the broker is idle.
type reclaimer struct {
	db     *pebble.DB
	seen   uint64 // the bytes written, when last looked at
	tidied uint64 // the bytes written, when last found tidy

	hurried atomic.Bool
	cleared uint64 // the bytes written, when a hurried compaction last succeeded

	cancel context.CancelFunc
	ended  sync.WaitGroup
}

func startReclaimer(db *pebble.DB, log *slog.Logger) *reclaimer {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reclaimer{db: db, cancel: cancel}
	r.ended.Go(func() {
		for lookedAt, pause := time.Now(), hurriedPeriod; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			var err error
			switch start := time.Now(); {
			case r.hurried.Load() || r.leftToUs():
				err = r.hurry(ctx)
				pause = min(max(hurriedPeriod, time.Since(start)), quietPeriod) // leave the disk to the consumers too
			case start.Sub(lookedAt) >= quietPeriod:
				err, lookedAt, pause = r.look(ctx), start, hurriedPeriod
			}
			if err != nil && ctx.Err() == nil && !errors.Is(err, errNoRoom) {
				log.Error("cannot reclaim disk space", "error", err)
			}
		}
	})
	r.ended.Go(func() { r.flushAfterFailures(ctx, log) })
	return r
}

// flushAfterFailures shows the latest deletions to a compaction that found no room. Pebble retries one of level 0 at once
// and ahead of the reclaimer's, which waits meanwhile and so cannot flush them itself.
func (r *reclaimer) flushAfterFailures(ctx context.Context, log *slog.Logger) {
	var failures int64
	var seen, flushed uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(hurriedPeriod):
		}
		m := r.db.Metrics()
		written, before := m.WAL.BytesIn, seen
		if seen = written; m.Compact.FailedCount == failures || written != before && crowded(m) {
			continue
		}
		if failures = m.Compact.FailedCount; written == flushed {
			continue
		}
		flushed = written
		if _, err := r.flush(); err != nil {
			log.Error("cannot reclaim disk space", "error", err)
		}
	}
}

func crowded(m *pebble.Metrics) bool {
	return m.Levels[0].Sublevels > crowdedSublevels && m.Compact.NumInProgress > 0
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
		_, err := r.flush()
		return err
	}
	garbage := m.Table.Garbage.PointDeletionsBytesEstimate + m.Table.Garbage.RangeDeletionsBytesEstimate
	if m.Keys.TombstoneCount > 0 {
		garbage += uint64(m.Levels[0].TablesSize) // the estimates leave out what level 0 deletes in itself
	}
	if garbage < max(garbageBytes, m.Table.Local.LiveSize/4) {
		return nil
	}
	return r.compact(ctx, sliceBytes)
}

// leftToUs reports whether level 0 is deep and Pebble does nothing about it, as on a small disk.
func (r *reclaimer) leftToUs() bool {
	m := r.db.Metrics()
	return m.Levels[0].Sublevels >= level0Sublevels && m.Compact.NumInProgress == 0
}

// hurry takes every deletion down to what it deletes, however busy the store is and however little that frees.
func (r *reclaimer) hurry(ctx context.Context) error {
	m := r.db.Metrics()
	written, before := m.WAL.BytesIn+1, r.seen+1 // never 0, so that what an earlier run left is cleared too
	if r.seen = m.WAL.BytesIn; written == r.cleared || written != before && crowded(m) {
		return nil
	}
	flushed, err := r.flush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
	case <-ctx.Done():
		return nil
	}
	if err = r.compact(ctx, min(m.Table.Local.LiveSize/hurriedSlices+1, sliceBytes)); err == nil {
		r.cleared = written
	}
	return err
}

// flush starts a new log, which fails on a full disk. The next commit then fails too, and ends the store.
func (r *reclaimer) flush() (flushed <-chan struct{}, err error) {
	defer catchFatal(&err)
	return r.db.AsyncFlush()
}

// compact rewrites the tables, a slice of the keys at a time. If one slice finds no room, the others may make some.
func (r *reclaimer) compact(ctx context.Context, sliceBytes uint64) (err error) {
	defer catchFatal(&err)
	levels, err := r.db.SSTables()
	if err != nil {
		return err
	}
	tables := slices.Concat(levels...)
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Smallest.UserKey, b.Smallest.UserKey) })
	from, size := []byte{partition}, uint64(0)
	for _, table := range tables {
		if to := table.Smallest.UserKey; size >= sliceBytes && bytes.Compare(from, to) < 0 && ctx.Err() == nil {
			err = cmp.Or(r.db.Compact(ctx, from, to, false), err)
			from, size = to, 0
		}
		size += table.Size
	}
	return cmp.Or(r.db.Compact(ctx, from, []byte{partition + 1}, false), err)
}
