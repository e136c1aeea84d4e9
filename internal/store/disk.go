package store

import (
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// MinLowBytes is the lowest mark that leaves room above the critical one for the largest message, which is written
	// twice: to the log and to a table.
	MinLowBytes = 64 << 20
	maxLowBytes = 2 << 30
	// roomyLowBytes is the lowest mark where Pebble chooses compactions. Of a deep level 0 it takes the oldest 500 MiB,
	// without the deletions above them, and tries nothing else until that has fitted.
	roomyLowBytes = 800 << 20
	// plentyBytes stands in for the room on a file system that does not tell.
	plentyBytes = 1 << 40

	ballastName = "BALLAST"
	// A compaction looks at the free space after so many bytes. One that writes less may dip into the reserve, since it
	// probably frees far more.
	lookBytes = 256 << 10
	// noRoomPause follows a compaction that found no room, since Pebble tries again at once.
	noRoomPause = time.Second
)

var errNoRoom = errors.New("too little disk space for a compaction")

// room is how many bytes the folder could grow to: what it has, and what is free. All that the store needs beside the
// messages is sized by it, so a small or crowded disk is not eaten up by logs and compactions.
type room int64

func measureRoom(files vfs.FS, dir string) room {
	usage, err := files.GetDiskUsage(dir)
	if err != nil {
		return plentyBytes
	}
	bytes := int64(usage.AvailBytes)
	names, _ := files.List(dir) // what cannot be seen only makes the sizes more careful
	for _, name := range names {
		if info, err := files.Stat(files.PathJoin(dir, name)); err == nil {
			bytes += info.Size()
		}
	}
	return room(bytes)
}

// part is a fraction of the room, within bounds.
func (r room) part(divisor, least, most int64) int64 { return min(max(int64(r)/divisor, least), most) }

func (r room) memtableBytes() int64 { return r.part(256, 1<<20, memtableBytes) }

func (r room) marks() Marks {
	if r < smallRoom {
		return MarksFrom(r.part(10, MinLowBytes, maxLowBytes))
	}
	return MarksFrom(r.part(10, roomyLowBytes, maxLowBytes))
}

// Marks are amounts of free space. Below LowBytes nothing new should be stored, and below CriticalBytes nothing should be
// written but what leads to deletions.
type Marks struct{ LowBytes, CriticalBytes int64 }

// MarksFrom derives the critical mark from the low one.
func MarksFrom(lowBytes int64) Marks { return Marks{lowBytes, lowBytes / 8 * 3} }

// reservedBytes is the free space that compactions leave alone.
func (m Marks) reservedBytes() int64 { return m.CriticalBytes * 3 / 4 }

// Marks are those that suit the folder's file system as it is now.
func (s *Store) Marks() Marks { return measureRoom(s.files, s.dir).marks() }

// FreeBytes is what the file system will have left once the memtables are flushed. It reports false if that is unknown.
func (s *Store) FreeBytes(marks Marks) (int64, bool) {
	usage, err := s.files.GetDiskUsage(s.dir)
	free := int64(usage.AvailBytes)
	if err == nil && free < 4*marks.LowBytes { // higher up it makes no difference, and is not worth Pebble's lock
		free -= int64(s.db.Metrics().WAL.Size)
	}
	return max(free, 0), err == nil
}

// WrittenBytes is the size of all the batches since the store was opened.
func (s *Store) WrittenBytes() int64 { return s.appliedBytes.Load() }

// NeedSpace says whether the disk is short. While it is, the space of what is deleted comes back without delay.
func (s *Store) NeedSpace(short bool) {
	s.reclaimer.hurried.Store(short)
	s.pacer.short.Store(short)
}

// keepBallast sets some disk aside, or gives it up if the disk is full: a start must flush the log before anything can be
// deleted. The ballast has blocks but no length, so copies of the folder do not carry it.
func keepBallast(files vfs.FS, dir string) error {
	usage, err := files.GetDiskUsage(dir)
	if err != nil {
		return nil
	}
	r, path := measureRoom(files, dir), files.PathJoin(dir, ballastName)
	switch free, marks := int64(usage.AvailBytes), r.marks(); {
	case free < marks.CriticalBytes:
		if err := files.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case free > 2*marks.LowBytes:
		f, err := files.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		_ = f.Preallocate(0, max(20<<20, memtables*r.memtableBytes())) // not every file system can
		return f.Close()
	}
	return nil
}

// reserve is a file system on which compactions leave the last of the space to the log, where a failed write is fatal.
// A failed compaction changes nothing, and needs less room once more of its keys have been deleted.
type reserve struct {
	vfs.FS
	dir   string
	marks Marks
}

func (r reserve) Unwrap() vfs.FS { return r.FS }

func (r reserve) has(bytes int64) bool {
	usage, err := r.GetDiskUsage(r.dir)
	return err != nil || int64(usage.AvailBytes) >= bytes
}

func (r reserve) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := r.FS.Create(name, category)
	if err != nil || category != compactionWrites {
		return f, err
	}
	return &reservingFile{File: f, reserve: r}, nil
}

// Remove goes past the pacer when the space is needed.
func (r reserve) Remove(name string) error {
	if paced, ok := r.FS.(*pacer); ok && strings.HasSuffix(name, ".sst") && !r.has(2*r.marks.LowBytes) {
		return paced.FS.Remove(name)
	}
	return r.FS.Remove(name)
}

type reservingFile struct {
	vfs.File
	reserve reserve
	bytes   int // since the last look
}

func (f *reservingFile) Write(data []byte) (int, error) {
	if f.bytes += len(data); f.bytes >= lookBytes {
		if f.bytes = 0; !f.reserve.has(f.reserve.marks.reservedBytes() + int64(len(data))) {
			time.Sleep(noRoomPause)
			return 0, errNoRoom
		}
	}
	return f.File.Write(data)
}
