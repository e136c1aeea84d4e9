package catalog

import (
	"errors"
	"slices"

	"github.com/duemq/duemq/internal/store"
)

// Check audits the keys of the definitions, and returns how many they are. Their values are checked by loading them.
func Check(a *store.Audit) (count int64) {
	vhosts := map[string]bool{}
	a.Each(store.Definitions, "definition", func(key, _ []byte) error {
		count++
		names := store.Record{Rest: key[store.PrefixBytes:]}
		kind, name := text(&names), text(&names)
		if !slices.Contains(kinds, kind) {
			return errors.New("it is of no known kind")
		}
		if kind != userKind {
			vhosts[name] = vhosts[name] || kind == vhostKind
		}
		return names.Err()
	})
	for name, defined := range vhosts {
		if !defined {
			a.Fault("vhost %q is gone, but not all that was defined in it", name)
		}
	}
	return count
}
