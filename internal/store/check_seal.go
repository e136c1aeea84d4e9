package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble takes a bad record in its manifest, a short log or a missing one for the trace of a crash: it opens without what
// they held, and deletes the tables that it no longer knows. So the folder is examined before Pebble sees it.

const sealName = "SEAL"

// seal is what a store knew of its files when it last started or stopped. A folder has none while a store is starting,
// nor has a checkpoint.
type seal struct {
	Log       uint64                 `json:"log"`       // the newest log
	Unflushed uint64                 `json:"unflushed"` // by the manifest, no log before this is needed
	Files     map[string]fingerprint `json:"files"`     // the manifest and the logs in use, after a clean stop
}

type fingerprint struct {
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc32c"`
}

// folder is a Pebble's files while nothing else changes them.
type folder struct {
	vfs.FS
	dir string
}

func (f folder) path(name string) string { return f.PathJoin(f.dir, name) }

func logName(number uint64) string { return fmt.Sprintf("%06d.log", number) }

func damagedFile(path, how string) error {
	return fmt.Errorf("%s %s; restore the folder from a backup", path, how)
}

func (f folder) read(path string) ([]byte, error) {
	file, err := f.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	return data, errors.Join(err, file.Close())
}

func (f folder) fingerprint(name string) (fingerprint, error) {
	file, err := f.Open(f.path(name), vfs.SequentialReadsOption)
	if err != nil {
		return fingerprint{}, err
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(sum, file)
	return fingerprint{size, sum.Sum32()}, errors.Join(err, file.Close())
}

// outline is the files that say what a Pebble holds.
type outline struct {
	manifest  string   // "" in a new folder
	unflushed uint64   // as in seal
	logs      []uint64 // in order
}

func (f folder) outline() (o outline, err error) {
	names, err := f.List(f.dir)
	if err != nil {
		return o, err
	}
	for _, name := range names {
		if number, err := strconv.ParseUint(strings.TrimSuffix(name, ".log"), 10, 64); err == nil && name == logName(number) {
			o.logs = append(o.logs, number)
		}
	}
	slices.Sort(o.logs)
	found, err := pebble.Peek(f.dir, f.FS)
	switch {
	case err != nil:
		return o, err
	case found.Exists:
		o.manifest = f.PathBase(found.ManifestFilename)
		o.unflushed, err = f.readManifest(found.ManifestFilename)
	case len(o.logs) > 0 || slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".sst") }):
		err = damagedFile(f.path("marker.manifest.*"), "is missing")
	}
	return o, err
}

// readManifest returns the first log that is not flushed. Each record is synced before the next is written, so a crash
// can tear only the last, and never the first.
func (f folder) readManifest(path string) (unflushed uint64, err error) {
	data, err := f.read(path)
	if err != nil {
		return 0, err
	}
	for records, read := record.NewReader(bytes.NewReader(data), 0), 0; ; read++ {
		offset := min(records.Offset(), int64(len(data)))
		edit, err := nextRecord(records)
		if err == nil {
			unflushed = max(unflushed, unflushedLog(edit))
		} else if read == 0 || holdsRecord(data[offset:]) {
			return 0, damagedFile(path, fmt.Sprint("is damaged after byte ", offset))
		} else {
			return unflushed, nil
		}
	}
}

func nextRecord(records *record.Reader) ([]byte, error) {
	r, err := records.Next()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// holdsRecord reports whether a whole record starts anywhere in data.
func holdsRecord(data []byte) bool {
	const typeAt, wholeRecord = 6, 1 // in the header of a chunk
	for ; len(data) > typeAt; data = data[1:] {
		if data[typeAt] == wholeRecord {
			if edit, err := nextRecord(record.NewReader(bytes.NewReader(data), 0)); err == nil && len(edit) > 0 {
				return true
			}
		}
	}
	return false
}

// unflushedLog reads the tagged fields with which a record of the manifest starts. It returns 0 if there is no such field.
func unflushedLog(edit []byte) uint64 {
	const comparerTag, logTag = 1, 2
	r := Record{Rest: edit}
	tag := r.Uint()
	if tag == comparerTag {
		r.Bytes()
		tag = r.Uint()
	}
	if tag != logTag {
		return 0
	}
	return r.Uint()
}

// examine fails if Pebble would open the folder with less than it held.
func (f folder) examine() error {
	o, err := f.outline()
	if err != nil {
		return err
	}
	text, err := f.read(f.path(sealName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var s seal
	if err != nil {
		return err
	} else if err := json.Unmarshal(text, &s); err != nil {
		return fmt.Errorf("%s is damaged (%w); it holds no data, and may be deleted", f.path(sealName), err)
	}
	for name, want := range s.Files {
		if got, err := f.fingerprint(name); err != nil {
			return err
		} else if got != want {
			return damagedFile(f.path(name), "has changed since the broker stopped")
		}
	}
	if o.unflushed < s.Unflushed {
		return damagedFile(f.path(o.manifest), "has lost its end")
	}
	if needed := max(o.unflushed, s.Log); !slices.Contains(o.logs, needed) {
		return damagedFile(f.path(logName(needed)), "is missing, or "+o.manifest+" has lost its end")
	}
	return nil
}

// openSealed is pebble.Open for a folder that passes its examination.
func openSealed(dir string, options *pebble.Options) (*pebble.DB, error) {
	f := folder{options.FS, dir}
	if err := f.examine(); err != nil {
		return nil, err
	}
	if err := f.Remove(f.path(sealName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := f.sync(); err != nil {
		return nil, err
	}
	db, err := f.open(options)
	if err != nil {
		f.seal(false, options.Logger) // or taking away the log that was refused would let the next start lose it in silence
		return nil, err
	}
	f.seal(false, options.Logger)
	return db, nil
}

// open is pebble.Open, with the name of the file in its complaint about a log.
func (f folder) open(options *pebble.Options) (*pebble.DB, error) {
	watch := &logWatch{FS: options.FS}
	options = options.Clone()
	options.FS = watch
	db, err := pebble.Open(f.dir, options)
	if errors.Is(err, record.ErrInvalidChunk) || errors.Is(err, record.ErrZeroedChunk) || errors.Is(err, record.ErrUnexpectedEOF) {
		return nil, damagedFile(fmt.Sprint(watch.last.Load()), fmt.Sprintf("is damaged (%v)", err))
	}
	return db, err
}

// logWatch remembers the log that was last opened for reading, which Pebble does as it starts and for a checkpoint.
type logWatch struct {
	vfs.FS
	last atomic.Value
}

func (w *logWatch) Unwrap() vfs.FS { return w.FS }

func (w *logWatch) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(name, ".log") {
		w.last.Store(name)
	}
	return w.FS.Open(name, options...)
}

// closeSealed closes what openSealed has opened.
func closeSealed(db *pebble.DB, dir string, options *pebble.Options) error {
	err := db.Close()
	if err == nil {
		folder{options.FS, dir}.seal(true, options.Logger)
	}
	return err
}

// seal only logs a failure, since the data is whole without it and a full disk must not prevent a start.
func (f folder) seal(stopped bool, log pebble.Logger) {
	s, err := f.describe(stopped)
	if err == nil {
		err = f.writeSeal(s)
	}
	if err != nil {
		log.Errorf("cannot write %s: %v", f.path(sealName), err)
	}
}

func (f folder) describe(stopped bool) (seal, error) {
	o, err := f.outline()
	if err != nil || len(o.logs) == 0 {
		return seal{}, errors.Join(err, errors.New("no log was found"))
	}
	s := seal{Log: slices.Max(o.logs), Unflushed: o.unflushed, Files: map[string]fingerprint{}}
	if !stopped {
		return s, nil
	}
	s.Files[o.manifest], err = f.fingerprint(o.manifest)
	for _, number := range o.logs {
		if err == nil && number >= o.unflushed {
			s.Files[logName(number)], err = f.fingerprint(logName(number))
		}
	}
	return s, err
}

func (f folder) writeSeal(s seal) error {
	draft := f.path(sealName + ".new")
	file, err := f.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(s), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.Rename(draft, f.path(sealName)); err != nil {
		return err
	}
	return f.sync()
}

func (f folder) sync() error {
	dir, err := f.OpenDir(f.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
