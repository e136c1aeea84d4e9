package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/duemq/duemq/internal/bodies"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/queue"
	"github.com/duemq/duemq/scheduler"
)

// definitionKinds is every kind of stored definition.
var definitionKinds = []string{vhostKind, exchangeKind, queueKind, bindingKind, policyKind, userKind, permissionKind, bridgeKind}

// Report is what Check has found.
type Report struct {
	scheduler.Holdings
	Queued, LargeBodies, Definitions int64
	Faults                           []string // a few, if records do not parse or do not agree
}

// Check verifies a data folder that no broker has open, and changes nothing in it. A folder that cannot be read, or has
// a damaged file, is an error. Progress is told of the bytes as they are read.
func Check(ctx context.Context, o store.Options, progress func(bytes int)) (report Report, err error) {
	err = store.Inspect(ctx, o, progress, func(st *store.Store) error {
		snapshot := st.Snapshot()
		report = audit(store.NewAudit(ctx, snapshot, progress))
		if len(report.Faults) == 0 {
			// What a start loads is checked by loading it. No turn is taken, so nothing fires.
			if _, err := newBroker(st, Options{}); err != nil {
				return errors.Join(err, snapshot.Close())
			}
		}
		return cmp.Or(snapshot.Close(), ctx.Err())
	})
	return report, err
}

func audit(a *store.Audit) (r Report) {
	r.Holdings, r.Queued, r.LargeBodies = scheduler.Check(a), queue.Check(a), bodies.Check(a)
	vhosts := map[string]bool{}
	a.Each(store.Definitions, "definition", func(key, _ []byte) error {
		r.Definitions++
		names := store.Record{Rest: key[store.PrefixBytes:]}
		kind, name := string(names.Bytes()), string(names.Bytes())
		if !slices.Contains(definitionKinds, kind) {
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
	r.Faults = a.Finish()
	return r
}
