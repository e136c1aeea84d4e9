package exchange

import (
	"iter"
	"maps"
)

// The walks here go in no order, and the topology may change between their steps. Whatever is there throughout is
// yielded at least once.

// ExchangeCount is the number of exchanges, the built-in ones too.
func (t *Topology[Q]) ExchangeCount() int { return len(t.exchanges) }

// Unordered walks the exchanges, the built-in ones too.
func (t *Topology[Q]) Unordered() iter.Seq[*Exchange[Q]] { return maps.Values(t.exchanges) }

// ExchangeNames walks the names of the exchanges.
func (t *Topology[Q]) ExchangeNames() iter.Seq[string] { return maps.Keys(t.exchanges) }

// EveryBinding walks the bindings, without the implicit ones of the default exchange.
func (t *Topology[Q]) EveryBinding() iter.Seq[Binding] {
	return func(yield func(Binding) bool) {
		for _, b := range t.bindings {
			if !b.show(yield) {
				return
			}
		}
	}
}

// BindingsFrom walks the bindings whose source is an exchange, if there is one.
func (t *Topology[Q]) BindingsFrom(source string) iter.Seq[Binding] {
	if x := t.exchanges[source]; x != nil {
		return walkBindings(&x.outbound)
	}
	return walkBindings(new(roster[*binding[Q]]))
}

// BindingsTo walks the bindings whose destination is a queue or an exchange, if there is one.
func (t *Topology[Q]) BindingsTo(destination string, toExchange bool) iter.Seq[Binding] {
	if x := t.exchanges[destination]; toExchange && x != nil {
		return walkBindings(&x.endpoint.inbound)
	}
	if q := t.queues[destination]; !toExchange && q != nil {
		return walkBindings(&q.inbound)
	}
	return walkBindings(new(roster[*binding[Q]]))
}

// walkBindings goes backwards: a removal moves the last member, which so may be seen twice but is never missed.
func walkBindings[Q any](r *roster[*binding[Q]]) iter.Seq[Binding] {
	return func(yield func(Binding) bool) {
		for i := len(*r) - 1; i >= 0 && (*r)[i].member.show(yield); {
			i = min(i, len(*r)) - 1
		}
	}
}

// show yields a binding, unless one of its ends is deleted and it only waits to be swept.
func (b *binding[Q]) show(yield func(Binding) bool) bool {
	return b.to.gone || b.from.endpoint.gone || yield(b.describe().Binding)
}
