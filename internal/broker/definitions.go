package broker

import (
	"fmt"
	"iter"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/internal/wire"
	"github.com/duemq/duemq/queue"
)

// The kinds of stored definition. A key is the kind, the vhost, and the names that identify the thing.
const (
	vhostKind    = "v"
	exchangeKind = "e"
	queueKind    = "q"
	bindingKind  = "b"
)

// The flags in definitions.
const (
	autoDeleteFlag = 1 << iota
	internalFlag
)

// The kinds of a binding's destination.
const (
	toQueue    = "q"
	toExchange = "e"
)

var seededKey = store.Meta.Key(nil, "seeded")

func flag(set bool, bit uint64) uint64 {
	if set {
		return bit
	}
	return 0
}

func (v *vhost) key(kind string, names ...string) []byte {
	key := store.Definitions.Key(nil, kind, v.name)
	for _, name := range names {
		key = store.AppendBytes(key, name)
	}
	return key
}

func (v *vhost) bindingKey(b exchange.Binding) []byte {
	destination := toQueue
	if b.ToExchange {
		destination = toExchange
	}
	return v.key(bindingKind, b.Source, destination, b.Destination, b.Key, string(b.Args))
}

func (v *vhost) storeExchange(spec exchange.Spec) {
	flags := flag(spec.AutoDelete, autoDeleteFlag) | flag(spec.Internal, internalFlag)
	v.core.tx.Put(v.key(exchangeKind, spec.Name), store.AppendBytes(store.AppendBytes(store.AppendUints(nil, flags), spec.Type), []byte(spec.Args)))
}

func (v *vhost) storeQueue(q *queue.Queue) {
	record := store.AppendUints(nil, q.ID(), flag(q.Spec().AutoDelete, autoDeleteFlag))
	v.core.tx.Put(v.key(queueKind, q.Name()), store.AppendBytes(record, []byte(q.Spec().Args)))
}

// forget deletes the records of what the topology has removed.
func (v *vhost) forget(removed exchange.Removed) {
	for _, spec := range removed.Exchanges {
		if spec.Durable {
			v.core.tx.Remove(v.key(exchangeKind, spec.Name))
		}
	}
	for _, bound := range removed.Bindings {
		if bound.Durable {
			v.core.tx.Remove(v.bindingKey(bound.Binding))
		}
	}
}

// definitions yields the rest of the key, and the value, of each record whose key starts with the names.
func (c *core) definitions(names ...string) iter.Seq2[*store.Record, *store.Record] {
	prefix := store.Definitions.Key(nil, names...)
	return func(yield func(key, value *store.Record) bool) {
		// What follows the prefix is a length as a varint, and no name is long enough to start one with ten of these.
		for key, value := range c.tx.Scan(prefix, append(prefix[:len(prefix):len(prefix)], "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"...)) {
			k, v := store.Record{Rest: key[len(prefix):]}, store.Record{Rest: value}
			if !yield(&k, &v) || !c.tx.Check(k.Err()) || !c.tx.Check(v.Err()) {
				return
			}
		}
	}
}

// loadDefinitions restores all the topology before the first turn, so that whatever fell due meanwhile finds it.
func (c *core) loadDefinitions() {
	for key := range c.definitions(vhostKind) {
		v := c.addVHost(string(key.Bytes()))
		if err := v.load(); err != nil {
			c.tx.Check(fmt.Errorf("cannot restore vhost %q: %w", v.name, err))
		}
	}
	if _, seeded := c.tx.Read(seededKey); !seeded {
		c.tx.Put(seededKey, nil)
		c.createVHost(DefaultVHost)
	}
}

func (v *vhost) load() error {
	table := func(r *store.Record) wire.Table { return append(wire.Table(nil), r.Bytes()...) }
	for key, value := range v.core.definitions(exchangeKind, v.name) {
		flags := value.Uint()
		if _, err := v.topology.Declare(exchange.Spec{
			Name: string(key.Bytes()), Type: string(value.Bytes()), Args: table(value),
			Durable: true, AutoDelete: flags&autoDeleteFlag != 0, Internal: flags&internalFlag != 0,
		}); err != nil {
			return err
		}
	}
	for key, value := range v.core.definitions(queueKind, v.name) {
		id, flags := value.Uint(), value.Uint()
		spec := queue.Spec{VHost: v.name, Name: string(key.Bytes()), Durable: true, AutoDelete: flags&autoDeleteFlag != 0, Args: table(value)}
		rules, err := queue.ParseRules(spec)
		if err != nil {
			return err
		}
		v.addQueue(v.core.queues.Restore(id, spec, rules))
	}
	for key := range v.core.definitions(bindingKind, v.name) {
		if _, err := v.topology.Bind(exchange.Binding{
			Source: string(key.Bytes()), ToExchange: string(key.Bytes()) == toExchange,
			Destination: string(key.Bytes()), Key: string(key.Bytes()), Args: table(key),
		}); err != nil {
			return err
		}
	}
	return nil
}
