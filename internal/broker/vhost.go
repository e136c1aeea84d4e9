package broker

import (
	"context"
	"slices"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/queue"
)

// DefaultVHost exists in a new data folder.
const DefaultVHost = "/"

// vhost is one namespace of exchanges and queues.
type vhost struct {
	core     *core
	name     string
	topology *exchange.Topology[*queue.Queue]
	queues   map[string]*queue.Queue
	owners   map[*queue.Queue]*Session // of exclusive queues
	sessions map[*Session]struct{}
	askers   map[string]*Channel // by direct reply-to address
}

// CreateVHost makes a vhost, unless it exists.
func (b *Broker) CreateVHost(ctx context.Context, name string) error {
	return b.do(ctx, func(c *core) error {
		if c.vhosts[name] == nil {
			c.createVHost(name)
		}
		return nil
	})
}

// DeleteVHost ends a vhost with its connections, topology, schedules and messages, pending and parked ones included.
func (b *Broker) DeleteVHost(ctx context.Context, name string) error {
	return b.do(ctx, func(c *core) error {
		v, err := c.findVHost(name)
		if err == nil {
			v.delete()
		}
		return err
	})
}

func (c *core) findVHost(name string) (*vhost, error) {
	if v := c.vhosts[name]; v != nil {
		return v, nil
	}
	return nil, refusal.New(refusal.NotFound, "vhost %s not found", name)
}

func (c *core) createVHost(name string) { c.tx.Put(c.addVHost(name).key(vhostKind), nil) }

func (c *core) addVHost(name string) *vhost {
	c.vhosts[name] = &vhost{
		core: c, name: name, topology: exchange.New[*queue.Queue](name),
		queues: map[string]*queue.Queue{}, owners: map[*queue.Queue]*Session{},
		sessions: map[*Session]struct{}{}, askers: map[string]*Channel{},
	}
	return c.vhosts[name]
}

func (v *vhost) delete() {
	for s := range v.sessions {
		s.fail(refusal.New(refusal.Unavailable, "vhost '%s' is deleted", v.name), 0)
	}
	for _, q := range v.queues {
		v.deleteQueue(q)
	}
	for b := range v.topology.Bindings() {
		v.core.tx.Remove(v.bindingKey(b))
	}
	for _, x := range slices.Collect(v.topology.Exchanges()) {
		v.core.tx.Remove(v.key(exchangeKind, x.Name()))
	}
	v.core.tx.Remove(v.key(vhostKind))
	v.core.scheduler.DropVHost(v.name)
	v.dropPermissions()
	v.dropBridges()
	delete(v.core.vhosts, v.name)
}
