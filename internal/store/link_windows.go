package store

import "errors"

// Link fails, so that Pebble copies a checkpoint's tables. Windows may refuse to remove one name of a file that is open
// by another, and a checkpoint that cannot be removed would stop the next backup.
func (*pacer) Link(_, _ string) error { return errors.ErrUnsupported }
