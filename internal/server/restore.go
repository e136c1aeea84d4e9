package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/duemq/duemq/internal/backup"
	"github.com/duemq/duemq/internal/store"
)

// Restore makes a data folder from a backup, if all of it is intact and the result opens.
func Restore(archive io.Reader, dir string) (backup.Manifest, error) {
	return backup.Restore(archive, dir, func(unpacked string) error {
		if err := checkRestored(unpacked); err != nil {
			return fmt.Errorf("its checksums match, but it holds no usable data folder: %w", err)
		}
		return nil
	})
}

// checkRestored starts no broker, which would fire what is due.
func checkRestored(dir string) error {
	if found, err := pebble.Peek(dir, vfs.Default); err != nil || !found.Exists {
		return cmp.Or(err, errors.New("it has no list of tables"))
	}
	st, err := store.Open(store.Options{Dir: dir})
	if err != nil {
		return err
	}
	return st.Close()
}
