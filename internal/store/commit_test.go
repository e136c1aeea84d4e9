package store

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func openStore(t testing.TB, files vfs.FS, dir string) *Store {
	t.Helper()
	s, err := Open(Options{Dir: dir, FS: files})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() }) // it repeats a failure that the test has caused
	return s
}

func commit(t testing.TB, s *Store) {
	t.Helper()
	if err := s.Tx().Commit(); err != nil {
		t.Fatal(err)
	}
}

func awaitSync(s *Store) {
	synced := make(chan struct{})
	s.AfterSync(s.Tx().Committed(), func() { close(synced) })
	<-synced
}

func TestACounterRepeatsNoNumberAfterAPowerCut(t *testing.T) {
	files, last := vfs.NewCrashableMem(), uint64(0)
	for range 3 {
		s := openStore(t, files, "new/folder")
		counter := NewCounter(s.Tx(), "test", 4)
		for range 6 {
			next := counter.Next()
			if next <= last {
				t.Fatalf("%d follows %d", next, last)
			}
			last = next
		}
		commit(t, s)
		awaitSync(s)
		files = files.CrashClone(vfs.CrashCloneCfg{})
	}
}

func TestNothingIsCommittedAfterAnError(t *testing.T) {
	s, key := openStore(t, vfs.NewMem(), "data"), Pages.Prefix(nil, 1)
	s.Tx().Put(key, []byte("value"))
	if value, _ := s.Tx().Read(key); string(value) != "value" {
		t.Errorf("a turn read %q for its own write", value)
	}
	s.Tx().Check(ErrDamaged)
	for range 2 {
		if err := s.Tx().Commit(); !errors.Is(err, ErrDamaged) {
			t.Errorf("Commit returned %v", err)
		}
	}
	if _, found, err := Read(s.db, key); found || err != nil {
		t.Errorf("the write reached Pebble (error %v)", err)
	}
}

// BenchmarkCommit is a turn that writes one page, on the real disk.
func BenchmarkCommit(b *testing.B) {
	for name, wait := range map[string]bool{"syncing behind": false, "waiting for each sync": true} {
		b.Run(name, func(b *testing.B) {
			s, page := openStore(b, nil, b.TempDir()), make([]byte, 4<<10)
			var key []byte
			b.ReportAllocs()
			b.SetBytes(int64(len(page)))
			for b.Loop() {
				key = Pages.Prefix(key[:0], s.Tx().Number())
				s.Tx().Put(key, page)
				if commit(b, s); wait {
					awaitSync(s)
				}
			}
		})
	}
}

// heldJournal syncs once for each value sent.
type heldJournal struct {
	Journal
	release chan struct{}
}

func (j heldJournal) Sync() error {
	<-j.release
	return j.Journal.Sync()
}

func TestKeepPaceWaitsOnlyWhileTooMuchIsUnsynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		s, err := Open(Options{Dir: "data", FS: vfs.NewMem(), Journal: func(local Journal) Journal { return heldJournal{local, release} }})
		if err != nil {
			t.Fatal(err)
		}
		s.Tx().Put(Pages.Prefix(nil, 1), make([]byte, 2000))
		commit(t, s)
		s.KeepPace(3000)
		var passed atomic.Bool
		go func() {
			s.KeepPace(1000)
			passed.Store(true)
		}()
		if synctest.Wait(); passed.Load() {
			t.Error("it did not wait for the sync")
		}
		close(release)
		if synctest.Wait(); !passed.Load() {
			t.Error("it still waits after the sync")
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
}

func TestRangeDeletionsDoNotPileUpInTheMemtable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, vfs.NewMem(), "data")
		for i := range uint64(3 * memtableRangeDeletions) {
			s.Tx().Check(s.Tx().Pebble().DeleteRange(Timers.Prefix(nil, 2*i), Timers.Prefix(nil, 2*i+1), nil))
			commit(t, s)
			synctest.Wait()
		}
		if flushes := s.db.Metrics().Flush.Count; flushes != 3 {
			t.Errorf("%d flushes", flushes)
		}
	})
}
