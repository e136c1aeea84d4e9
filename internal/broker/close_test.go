package broker

import (
	"errors"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/store"
)

func TestCloseWaitsForAListingThatIsStillReading(t *testing.T) {
	st, err := store.Open(store.Options{Dir: "data", FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	b, err := Open(st, Options{})
	if err != nil {
		t.Fatal(err)
	}
	closed := make(chan error, 1)
	err = b.view(t.Context(), func(*core) error { return nil }, func(r store.Reader) error {
		go func() {
			b.Close()
			closed <- st.Close()
		}()
		for len(closed) == 0 && b.snapshots.TryRLock() { // until Close waits, or has failed to
			b.snapshots.RUnlock()
			runtime.Gosched()
		}
		return store.Scan(r, nil, nil, func(_, _ []byte) bool { return true })
	})
	if err := errors.Join(err, <-closed); err != nil {
		t.Fatal(err)
	}
	if _, err := b.List(t.Context(), auth.System, Filter{VHost: catalog.DefaultVHost}, Paging{}); !errors.Is(err, ErrStopped) {
		t.Errorf("a listing after Close got %v", err)
	}
}
