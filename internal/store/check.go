package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Inspect checks the files of a data folder that no process has open, and every block of its tables. If they are whole,
// it passes look a Store that discards what is written to it. Progress is told of the bytes as they are read.
func Inspect(ctx context.Context, o Options, progress func(bytes int), look func(*Store) error) (err error) {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	f := folder{o.FS, o.Dir}
	lock, err := f.lockExisting()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := f.inspectAnnex(ctx, o.Log, progress); err != nil {
		return err
	}
	options := pebbleOptions(o, lock)
	db, err := f.openVerified(ctx, options, progress)
	if err != nil {
		return err
	}
	s := &Store{
		syncer: startSyncer(discardingJournal{}), reclaimer: &reclaimer{}, pacer: &pacer{FS: o.FS},
		db: db, files: o.FS, dir: o.Dir, options: options, log: o.Log,
	}
	s.tx = newTx(s)
	if err = s.checkFormat(o.Dir); err == nil {
		err = look(s)
	}
	return cmp.Or(err, s.stop(), db.Close())
}

type discardingJournal struct{}

func (discardingJournal) Apply(*pebble.Batch) error { return nil }
func (discardingJournal) Sync() error               { return nil }

// lockExisting is lockFolder for a folder that must hold a store already.
func (f folder) lockExisting() (*pebble.Lock, error) {
	found, err := pebble.Peek(f.dir, f.FS)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the folder %s does not exist; name the data folder with --data-dir", f.dir)
	case err != nil:
		return nil, err
	case !found.Exists:
		_, err := f.outline()
		return nil, cmp.Or(err, fmt.Errorf("the folder %s holds no DueMQ data; name the data folder with --data-dir", f.dir))
	}
	return lockFolder(f.FS, f.dir)
}

func (f folder) inspectAnnex(ctx context.Context, log *slog.Logger, progress func(int)) error {
	annex := folder{f.FS, f.path(annexFolder)}
	if member, err := HasAnnex(f.FS, f.dir); !member {
		return err
	}
	db, err := annex.openVerified(ctx, &pebble.Options{FS: f.FS, Logger: pebbleLog{log}}, progress)
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return nil // its first start was cut short
	}
	if err != nil {
		return err
	}
	return db.Close()
}

// openVerified opens a Pebble for reading, if its manifest, its logs and its tables are whole.
func (f folder) openVerified(ctx context.Context, options *pebble.Options, progress func(int)) (*pebble.DB, error) {
	if err := f.examine(); err != nil {
		return nil, err
	}
	options.ReadOnly = true
	options.EventListener = &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}} // the read fails too
	options.EnsureDefaults()
	db, err := f.open(options)
	if err != nil {
		return nil, err
	}
	if err := f.verifyTables(ctx, db, options.MakeReaderOptions(), progress); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (f folder) verifyTables(ctx context.Context, db *pebble.DB, o sstable.ReaderOptions, progress func(int)) error {
	levels, err := db.SSTables()
	if err != nil {
		return err
	}
	for _, level := range levels {
		for _, table := range level {
			path := f.path(table.BackingSSTNum.String() + ".sst")
			if err := f.verifyTable(ctx, path, o); err != nil {
				return damagedFile(path, fmt.Sprintf("is damaged (%v)", err))
			}
			if progress(int(table.Size)); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (f folder) verifyTable(ctx context.Context, path string, o sstable.ReaderOptions) error {
	file, err := f.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(ctx, readable, o)
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(table.ValidateBlockChecksums(), table.Close())
}
