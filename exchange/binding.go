package exchange

import (
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

// Binding leads from an exchange to a queue or to another exchange. Every field
// is part of its identity; the order of the arguments is not.
type Binding struct {
	Source, Destination string
	ToExchange          bool
	Key                 string
	Args                wire.Table
}

// Bound is a binding that exists, or did until the call that returned it.
type Bound struct {
	Binding Binding // with its arguments normalized
	Created bool    // by this call of Bind
	Durable bool    // both ends are, so it is to be stored
}

// Removed is everything that one call removed, auto-deleted exchanges included.
type Removed struct {
	Exchanges []Spec
	Bindings  []Bound
}

// endpoint is what a binding leads to.
type endpoint[Q any] struct {
	pass     uint64       // the last routing that reached it
	exchange *Exchange[Q] // nil for a queue
	queue    Q
	name     string
	durable  bool
	inbound  roster[*binding[Q]]
}

type bindingID[Q any] struct {
	from      *Exchange[Q]
	to        *endpoint[Q]
	key, args string
}

type binding[Q any] struct {
	bindingID[Q]
	// Its index in from.outbound, in to.inbound and in a roster of from.matcher.
	inOutbound, inInbound, inMatcher int
}

func (b *binding[Q]) describe() Bound {
	described := Binding{Source: b.from.spec.Name, Destination: b.to.name, ToExchange: b.to.exchange != nil, Key: b.key}
	if b.args != "" {
		described.Args = wire.Table(b.args)
	}
	return Bound{Binding: described, Durable: b.from.spec.Durable && b.to.durable}
}

// identify resolves the ends of a binding. One that is missing is left nil.
func (t *Topology[Q]) identify(b Binding) (bindingID[Q], error) {
	if b.Source == "" || (b.ToExchange && b.Destination == "") {
		return bindingID[Q]{}, errDefaultExchange
	}
	args, err := ownArgs(b.Args)
	id := bindingID[Q]{from: t.exchanges[b.Source], key: b.Key, args: string(args)}
	if !b.ToExchange {
		id.to = t.queues[b.Destination]
	} else if x := t.exchanges[b.Destination]; x != nil {
		id.to = &x.endpoint
	}
	return id, err
}

// Bind adds a binding, unless it exists already.
func (t *Topology[Q]) Bind(wanted Binding) (Bound, error) {
	id, err := t.identify(wanted)
	switch {
	case err != nil:
		return Bound{}, err
	case id.from == nil:
		return Bound{}, refusal.Missing("exchange", wanted.Source, t.vhost)
	case id.to == nil && wanted.ToExchange:
		return Bound{}, refusal.Missing("exchange", wanted.Destination, t.vhost)
	case id.to == nil:
		return Bound{}, refusal.Missing("queue", wanted.Destination, t.vhost)
	}
	if existing := t.bindings[id]; existing != nil {
		return existing.describe(), nil
	}
	if err := checkLength("binding key", id.key); err != nil {
		return Bound{}, err
	}
	b := &binding[Q]{bindingID: id}
	if err := b.from.matcher.add(b); err != nil {
		return Bound{}, err
	}
	t.bindings[id] = b
	b.from.outbound.add(b, &b.inOutbound)
	b.to.inbound.add(b, &b.inInbound)
	bound := b.describe()
	bound.Created = true
	return bound, nil
}

// Unbind removes a binding. It is no error if it, or either end, is absent.
func (t *Topology[Q]) Unbind(unwanted Binding) (Removed, error) {
	id, err := t.identify(unwanted)
	if err != nil {
		return Removed{}, err
	}
	r := removal[Q]{topology: t}
	if b := t.bindings[id]; b != nil {
		r.unbind(b)
	}
	return r.finish(), nil
}

// removal carries one removal through its consequences: an auto-delete exchange
// goes with its last binding, and takes along the bindings that lead to it.
// It keeps a work list, since such a chain can be of any length.
type removal[Q any] struct {
	topology *Topology[Q]
	doomed   []*Exchange[Q] // already unnamed, but still bound
	removed  Removed
}

func (r *removal[Q]) doom(x *Exchange[Q]) {
	if r.topology.exchanges[x.spec.Name] == nil {
		return
	}
	delete(r.topology.exchanges, x.spec.Name)
	r.doomed = append(r.doomed, x)
	r.removed.Exchanges = append(r.removed.Exchanges, x.spec)
}

func (r *removal[Q]) unbind(b *binding[Q]) {
	delete(r.topology.bindings, b.bindingID)
	b.from.matcher.remove(b)
	b.from.outbound.remove(b.inOutbound)
	b.to.inbound.remove(b.inInbound)
	r.removed.Bindings = append(r.removed.Bindings, b.describe())
	if b.from.spec.AutoDelete && len(b.from.outbound) == 0 {
		r.doom(b.from)
	}
}

func (r *removal[Q]) unbindAll(bindings *roster[*binding[Q]]) {
	for len(*bindings) > 0 {
		r.unbind(bindings.last())
	}
}

func (r *removal[Q]) finish() Removed {
	for i := 0; i < len(r.doomed); i++ {
		r.unbindAll(&r.doomed[i].outbound)
		r.unbindAll(&r.doomed[i].endpoint.inbound)
	}
	return r.removed
}
