package broker

import (
	"cmp"
	"fmt"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/policy"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/queue"
)

// seededKey keeps the default vhost from coming back to a folder from which it was deleted.
var seededKey = store.Meta.Key(nil, "seeded")

// loadVHosts restores all the topology before the first turn, so that whatever fell due meanwhile finds it.
func (c *core) loadVHosts() {
	c.tx.Check(catalog.EachVHost(c.tx.Pebble(), func(h catalog.VHost) error {
		v := c.addVHost(h.Name)
		v.about = h
		if err := v.load(c.tx.Pebble()); err != nil {
			return fmt.Errorf("cannot restore vhost %q: %w", v.name, err)
		}
		return nil
	}))
	if _, seeded := c.tx.Read(seededKey); !seeded {
		c.tx.Put(seededKey, nil)
		c.putVHost(catalog.VHost{Name: catalog.DefaultVHost})
	}
}

func (v *vhost) load(r store.Reader) error {
	err := cmp.Or(
		catalog.EachPolicy(r, v.name, v.loadPolicy),
		catalog.EachExchange(r, v.name, v.loadExchange),
		catalog.EachQueue(r, v.name, v.loadQueue),
		catalog.EachBinding(r, v.name, v.loadBinding),
	)
	for x := range v.topology.Unordered() {
		v.governExchange(x)
	}
	v.recount()
	return err
}

func (v *vhost) loadPolicy(p policy.Policy) error {
	compiled, err := policy.Compile(p)
	if err == nil {
		v.policies.Put(compiled)
	}
	return err
}

func (v *vhost) loadExchange(spec exchange.Spec) error {
	_, err := v.topology.Declare(spec)
	return err
}

func (v *vhost) loadQueue(q catalog.Queue) error {
	rules, err := queue.ParseRules(q.Spec)
	if err == nil {
		v.addQueue(v.core.queues.Restore(q.ID, q.Spec, rules))
	}
	return err
}

// loadBinding removes one that lacks an end: a stop has cut its sweep short.
func (v *vhost) loadBinding(b exchange.Binding) error {
	_, err := v.topology.Bind(b)
	if kind, _ := refusal.KindOf(err); kind == refusal.NotFound {
		v.records.RemoveBinding(b)
		return nil
	}
	return err
}
