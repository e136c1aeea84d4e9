package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/queue"
)

// Definitions is all of a broker, or of one vhost, but its messages.
type Definitions struct {
	VHosts      []VHost
	Users       []auth.User
	Permissions []auth.Permission
	Policies    []Policy
	Exchanges   []ExchangeDefinition
	Queues      []queue.Spec
	Bindings    []BindingDefinition

	// Passwords has, by user, those that a file gave in plain text. Import hashes them.
	Passwords map[string]string
	// Skipped has a sentence for each thing in a file that was left out.
	Skipped []string
}

// ExchangeDefinition is an exchange of some vhost.
type ExchangeDefinition struct {
	VHost string
	exchange.Spec
}

// BindingDefinition is a binding of some vhost.
type BindingDefinition struct {
	VHost string
	exchange.Binding
}

// Export returns the definitions that would outlive a restart: those of one vhost, without users and permissions, or
// with "" all of them. Bridges are not among them.
func (b *Broker) Export(ctx context.Context, who *auth.Identity, vhostName string) (Definitions, error) {
	var d Definitions
	if err := who.NeedTag(auth.Administrator); err != nil {
		return d, err
	}
	err := b.view(ctx, func(c *core) error {
		for _, v := range c.vhosts {
			if vhostName == "" || v.name == vhostName {
				d.VHosts, d.Policies = append(d.VHosts, v.about), v.appendPolicies(d.Policies)
			}
		}
		if vhostName != "" {
			_, err := c.findVHost(vhostName)
			return err
		}
		d.Users, d.Permissions = c.accounts.Users(), c.accounts.Permissions()
		return nil
	}, func(snapshot store.Reader) error {
		sortVHosts(d.VHosts)
		sortPolicies(d.Policies)
		for _, h := range d.VHosts {
			if err := d.readTopology(snapshot, h.Name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return Definitions{}, err
	}
	return d, nil
}

// readTopology leaves out the bindings that wait to be swept.
func (d *Definitions) readTopology(snapshot store.Reader, vhostName string) error {
	exchanges, queues := map[string]bool{}, map[string]bool{}
	isExchange := func(name string) bool { return exchanges[name] || strings.HasPrefix(name, reservedPrefix) }
	firstExchange, firstQueue := len(d.Exchanges), len(d.Queues)
	err := cmp.Or(
		scanDefinitions(snapshot, exchangeKind, vhostName, func(key, value *store.Record) {
			spec := readExchange(key, value)
			d.Exchanges, exchanges[spec.Name] = append(d.Exchanges, ExchangeDefinition{vhostName, spec}), true
		}),
		scanDefinitions(snapshot, queueKind, vhostName, func(key, value *store.Record) {
			// Nobody can declare a name that the broker made up.
			if _, spec := readQueue(vhostName, key, value); !strings.HasPrefix(spec.Name, reservedPrefix) {
				d.Queues, queues[spec.Name] = append(d.Queues, spec), true
			}
		}),
		scanDefinitions(snapshot, bindingKind, vhostName, func(key, _ *store.Record) {
			b := readBinding(key)
			if isExchange(b.Source) && (b.ToExchange && isExchange(b.Destination) || !b.ToExchange && queues[b.Destination]) {
				d.Bindings = append(d.Bindings, BindingDefinition{vhostName, b})
			}
		}),
	)
	slices.SortFunc(d.Exchanges[firstExchange:], func(a, b ExchangeDefinition) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(d.Queues[firstQueue:], func(a, b queue.Spec) int { return cmp.Compare(a.Name, b.Name) })
	return err
}

func scanDefinitions(snapshot store.Reader, kind, vhostName string, visit func(key, value *store.Record)) error {
	var damage error
	lower, upper := definitionBounds(kind, vhostName)
	err := store.Scan(snapshot, lower, upper, func(key, value []byte) bool {
		k, v := store.Record{Rest: key[len(lower):]}, store.Record{Rest: value}
		visit(&k, &v)
		damage = cmp.Or(k.Err(), v.Err())
		return damage == nil
	})
	return cmp.Or(err, damage)
}
