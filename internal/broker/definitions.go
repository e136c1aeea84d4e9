package broker

import (
	"fmt"
	"iter"
	"slices"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/refusal"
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
	policyKind   = "p"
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

func (v *vhost) store() {
	v.core.tx.Put(v.key(vhostKind), appendTexts(appendTexts(nil, v.about.Description, v.about.DefaultQueueType), v.about.Tags...))
}

func (v *vhost) storePolicy(p Policy) {
	record := store.AppendUints(appendTexts(nil, p.Pattern, p.ApplyTo, string(p.Definition)), uint64(p.Priority))
	v.core.tx.Put(v.key(policyKind, p.Name), record)
}

// erase deletes the vhost's record, and those of its topology and policies, however many they are.
func (v *vhost) erase() {
	v.core.tx.Remove(v.key(vhostKind))
	for _, kind := range [...]string{exchangeKind, queueKind, bindingKind, policyKind} {
		lower, upper := definitionBounds(kind, v.name)
		v.core.tx.Check(v.core.tx.Pebble().DeleteRange(lower, upper, nil))
	}
}

// Each of these reads a record from what follows the vhost's name in its key, and from its value.

func readTable(r *store.Record) wire.Table { return append(wire.Table(nil), r.Bytes()...) }

func readVHost(name string, value *store.Record) VHost {
	h := VHost{Name: name, DefaultQueueType: queue.Classic}
	if len(value.Rest) > 0 {
		h.Description, h.DefaultQueueType = string(value.Bytes()), string(value.Bytes())
	}
	for len(value.Rest) > 0 {
		h.Tags = append(h.Tags, string(value.Bytes()))
	}
	return h
}

func readPolicy(vhostName string, key, value *store.Record) Policy {
	return Policy{
		VHost: vhostName, Name: string(key.Bytes()),
		Pattern: string(value.Bytes()), ApplyTo: string(value.Bytes()), Definition: readTable(value), Priority: int(value.Uint()),
	}
}

func readExchange(key, value *store.Record) exchange.Spec {
	flags := value.Uint()
	return exchange.Spec{
		Name: string(key.Bytes()), Type: string(value.Bytes()), Args: readTable(value),
		Durable: true, AutoDelete: flags&autoDeleteFlag != 0, Internal: flags&internalFlag != 0,
	}
}

func readQueue(vhostName string, key, value *store.Record) (id uint64, spec queue.Spec) {
	id, flags := value.Uint(), value.Uint()
	return id, queue.Spec{VHost: vhostName, Name: string(key.Bytes()), Durable: true, AutoDelete: flags&autoDeleteFlag != 0, Args: readTable(value)}
}

func readBinding(key *store.Record) exchange.Binding {
	return exchange.Binding{
		Source: string(key.Bytes()), ToExchange: string(key.Bytes()) == toExchange,
		Destination: string(key.Bytes()), Key: string(key.Bytes()), Args: readTable(key),
	}
}

// definitionBounds is the range of the keys that start with the names.
func definitionBounds(names ...string) (lower, upper []byte) {
	lower = store.Definitions.Key(nil, names...)
	// What follows is a length as a varint, and no name is long enough to start one with ten of these.
	return lower, append(slices.Clip(lower), "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"...)
}

// definitions yields the rest of the key, and the value, of each record whose key starts with the names.
func (c *core) definitions(names ...string) iter.Seq2[*store.Record, *store.Record] {
	lower, upper := definitionBounds(names...)
	return func(yield func(key, value *store.Record) bool) {
		for key, value := range c.tx.Scan(lower, upper) {
			k, v := store.Record{Rest: key[len(lower):]}, store.Record{Rest: value}
			if !yield(&k, &v) || !c.tx.Check(k.Err()) || !c.tx.Check(v.Err()) {
				return
			}
		}
	}
}

// loadDefinitions restores all the topology before the first turn, so that whatever fell due meanwhile finds it.
func (c *core) loadDefinitions() {
	for key, value := range c.definitions(vhostKind) {
		v := c.addVHost(string(key.Bytes()))
		v.about = readVHost(v.name, value)
		if err := v.load(); err != nil {
			c.tx.Check(fmt.Errorf("cannot restore vhost %q: %w", v.name, err))
		}
	}
	if _, seeded := c.tx.Read(seededKey); !seeded {
		c.tx.Put(seededKey, nil)
		c.putVHost(VHost{Name: DefaultVHost})
	}
}

func (v *vhost) load() error {
	for key, value := range v.core.definitions(policyKind, v.name) {
		p, err := compilePolicy(readPolicy(v.name, key, value))
		if err != nil {
			return err
		}
		v.addPolicy(p)
	}
	for key, value := range v.core.definitions(exchangeKind, v.name) {
		if _, err := v.topology.Declare(readExchange(key, value)); err != nil {
			return err
		}
	}
	for x := range v.topology.Unordered() {
		v.governExchange(x)
	}
	for key, value := range v.core.definitions(queueKind, v.name) {
		id, spec := readQueue(v.name, key, value)
		rules, err := queue.ParseRules(spec)
		if err != nil {
			return err
		}
		v.addQueue(v.core.queues.Restore(id, spec, rules))
	}
	defer v.recount()
	return v.loadBindings()
}

// loadBindings removes those that lack an end: a stop has cut their sweep short.
func (v *vhost) loadBindings() error {
	for key := range v.core.definitions(bindingKind, v.name) {
		b := readBinding(key)
		_, err := v.topology.Bind(b)
		if kind, _ := refusal.KindOf(err); kind == refusal.NotFound {
			v.core.tx.Remove(v.bindingKey(b))
		} else if err != nil {
			return err
		}
	}
	return nil
}
