package broker

import (
	"strconv"
	"testing"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/queue"
)

func TestALargeImportIsRefusedOnlyWhileItWouldPauseDeliveries(t *testing.T) {
	t.Parallel()
	r := newSimRig(t, Options{})
	guest := r.broker.core.accounts.Find(auth.Guest)
	load := func(who *auth.Identity, queues int) (err error) {
		var d catalog.Definitions
		for i := range queues {
			d.Queues = append(d.Queues, queue.Spec{VHost: catalog.DefaultVHost, Name: strconv.Itoa(i)})
		}
		r.call(func() { _, err = r.broker.Import(t.Context(), who, d) })
		return err
	}
	c := r.connect(catalog.DefaultVHost)
	c.session.client.Link.Peer = "127.0.0.1:1"
	expectRefusalWith(t, load(guest, maxImportedInService+1), refusal.Invalid, "--definitions")
	if r.queue("0") != nil {
		t.Fatal("a part was imported")
	}
	r.must(load(guest, maxImportedInService))
	r.must(load(auth.System, maxImportedInService+1))
	c.lose()
	r.must(load(guest, maxImportedInService+2))
}
