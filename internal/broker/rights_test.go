package broker

import (
	"testing"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/catalog"
)

func TestTheRightToPublishCostsNoAllocation(t *testing.T) {
	r := newSimRig(t, Options{})
	grant, err := auth.Permission{User: auth.Guest, VHost: catalog.DefaultVHost, Write: `^(?!amq\.topic)`}.Compile()
	r.must(err)
	r.broker.core.putPermission(grant)
	session, err := r.broker.connect(Client{Who: r.broker.core.accounts.Find(auth.Guest), VHost: catalog.DefaultVHost})
	r.must(err)
	ch, names := session.NewChannel(1), [][]byte{nil, []byte("amq.direct"), []byte("amq.fanout")}
	allocations := testing.AllocsPerRun(100, func() {
		for _, name := range names {
			_, err := ch.entrance(name)
			r.must(err)
		}
	})
	if _, err := ch.entrance([]byte("amq.topic")); allocations > 0 || err == nil {
		t.Errorf("%v allocations, and %v for the exchange that is barred", allocations, err)
	}
}
