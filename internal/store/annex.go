package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	annexFolder        = "cluster"
	annexMemtableBytes = 8 << 20
	annexMemtables     = 4
)

// Annex is a small second Pebble in a subfolder, for what belongs to one node of a cluster and not to the data: its
// identity and its Raft log. No backup or image holds it.
//
// It suits keys that are written in order and dropped in order. Its tables then never overlap, and are never compacted.
type Annex struct {
	Reader
	db      *pebble.DB
	dir     string
	options *pebble.Options
	broken  bool // by a failed write
}

// HasAnnex reports whether a data folder has an annex. A nil file system is the real one.
func HasAnnex(files vfs.FS, dir string) (bool, error) {
	if files == nil {
		files = vfs.Default
	}
	_, err := files.Stat(files.PathJoin(dir, annexFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// OpenAnnex opens or creates the annex. Its writes must come from one goroutine at a time.
func (s *Store) OpenAnnex() (*Annex, error) {
	files := s.pacer.FS
	dir := files.PathJoin(s.dir, annexFolder)
	if err := makeFolder(files, dir); err != nil {
		return nil, err
	}
	options := &pebble.Options{
		FS:                          files,
		Logger:                      pebbleLog{s.log},
		FormatMajorVersion:          s.options.FormatMajorVersion,
		CacheSize:                   annexMemtableBytes,
		MemTableSize:                annexMemtableBytes,
		MemTableStopWritesThreshold: annexMemtables,
		L0CompactionThreshold:       level0Sublevels,
		L0StopWritesThreshold:       s.options.L0StopWritesThreshold,
	}
	options.TargetFileSizes[0] = annexMemtableBytes
	options.Levels[0].BlockSize = blockBytes
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	db, err := openSealed(dir, options)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", dir, err)
	}
	return &Annex{Reader: db, db: db, dir: dir, options: options}, nil
}

// RemoveAnnex deletes the annex, which must be closed. It is renamed first, so that a crash never leaves half of one.
func (s *Store) RemoveAnnex() error {
	f := folder{s.files, s.dir}
	gone := f.path(annexFolder + ".gone")
	if err := f.RemoveAll(gone); err != nil {
		return err
	}
	if err := f.Rename(f.path(annexFolder), gone); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := f.sync(); err != nil {
		return err
	}
	return f.RemoveAll(gone)
}

// Write applies the batch that fill makes, and does not sync it.
func (a *Annex) Write(fill func(*pebble.Batch) error) error {
	batch := a.db.NewBatch()
	if err := fill(batch); err != nil {
		return errors.Join(err, batch.Close())
	}
	if err := a.check(localJournal{a.db}.Apply(batch)); err != nil {
		return err
	}
	return batch.Close()
}

// Sync makes the writes so far durable.
func (a *Annex) Sync() error { return a.check(localJournal{a.db}.Sync()) }

// Drop removes the keys from lower up to, but not including, upper, and frees their disk at once.
func (a *Annex) Drop(lower, upper []byte) (err error) {
	defer func() { err = a.check(err) }()
	defer catchFatal(&err)
	return a.db.Excise(context.Background(), pebble.KeyRange{Start: lower, End: upper})
}

func (a *Annex) check(err error) error {
	a.broken = a.broken || err != nil
	return err
}

// Close releases the annex.
func (a *Annex) Close() error {
	if a.broken {
		return nil // as for the Store, Pebble may be wedged
	}
	return closeSealed(a.db, a.dir, a.options)
}
