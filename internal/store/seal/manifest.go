package seal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
)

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
		err = DamagedFile(f.path("marker.manifest.*"), "is missing")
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
			return 0, DamagedFile(path, fmt.Sprint("is damaged after byte ", offset))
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
	next := func() uint64 {
		n, width := binary.Uvarint(edit)
		edit = edit[max(width, 0):]
		return n
	}
	tag := next()
	if tag == comparerTag {
		name := next()
		edit = edit[min(name, uint64(len(edit))):]
		tag = next()
	}
	if tag != logTag {
		return 0
	}
	return next()
}
