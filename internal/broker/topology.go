package broker

import (
	"crypto/rand"
	"encoding/base64"
	"strings"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/queue"
)

// randomName is the prefix and 22 characters that nobody can guess.
func randomName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // documented never to fail
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

func (v *vhost) declareExchange(spec exchange.Spec) error {
	created, err := v.topology.Declare(spec)
	if created && spec.Durable {
		v.storeExchange(spec)
	}
	return err
}

func (v *vhost) deleteExchange(name string, ifUnused bool) error {
	removed, err := v.topology.Delete(name, ifUnused)
	v.forget(removed)
	return err
}

func (v *vhost) bind(b exchange.Binding) error {
	bound, err := v.topology.Bind(b)
	if bound.Created && bound.Durable {
		v.core.tx.Put(v.bindingKey(bound.Binding), nil)
	}
	return err
}

func (v *vhost) unbind(b exchange.Binding) error {
	removed, err := v.topology.Unbind(b)
	v.forget(removed)
	return err
}

func locked(q *queue.Queue) error {
	return refusal.New(refusal.Locked, "cannot obtain exclusive access to locked %s. It could be originally declared on "+
		"another connection or the exclusive property value does not match that of the original declaration.", q.Spec().Resource())
}

// declareQueue makes a queue, or checks that the one that exists is the same. An empty name is made up.
func (v *vhost) declareQueue(spec queue.Spec, s *Session) (*queue.Queue, error) {
	spec.VHost = v.name
	reserved := strings.HasPrefix(spec.Name, "amq.")
	if spec.Name == "" {
		spec.Name = randomName("amq.gen-")
	}
	rules, err := queue.ParseRules(spec)
	if err != nil {
		return nil, err
	}
	if q := v.queues[spec.Name]; q != nil {
		if spec.Exclusive != q.Spec().Exclusive || spec.Exclusive && v.owners[q] != s {
			return nil, locked(q)
		}
		return q, q.CheckEquivalent(spec, rules)
	}
	if reserved {
		return nil, refusal.ReservedName("queue", spec.Name)
	}
	if err := rules.CheckType(spec); err != nil {
		return nil, err
	}
	q := v.core.queues.Create(spec, rules)
	v.addQueue(q)
	if spec.Exclusive {
		v.owners[q], s.owned[q] = s, struct{}{}
	}
	if spec.Lasts() {
		v.storeQueue(q)
	}
	return q, nil
}

func (v *vhost) addQueue(q *queue.Queue) {
	v.queues[q.Name()] = q
	v.topology.AddQueue(q.Name(), q, q.Spec().Lasts())
}

// checkDeletable applies the conditions of a delete.
func checkDeletable(q *queue.Queue, ifUnused, ifEmpty bool) error {
	const unsupported = "cannot delete %s. queue.delete operations with %s flag set are not supported by quorum queues"
	switch resource := q.Spec().Resource(); {
	case ifUnused && q.Rules().Quorum:
		return refusal.New(refusal.NotImplemented, unsupported, resource, "if-unused")
	case ifEmpty && q.Rules().Quorum:
		return refusal.New(refusal.NotImplemented, unsupported, resource, "if-empty")
	case ifEmpty && q.Ready() > 0:
		return refusal.New(refusal.Conflict, "%s not empty", resource)
	case ifUnused && q.Consumers() > 0:
		return refusal.New(refusal.Conflict, "%s in use", resource)
	}
	return nil
}

func (v *vhost) deleteQueue(q *queue.Queue) {
	if owner := v.owners[q]; owner != nil {
		delete(owner.owned, q)
		delete(v.owners, q)
	}
	delete(v.queues, q.Name())
	v.forget(v.topology.RemoveQueue(q.Name()))
	if q.Spec().Lasts() {
		v.core.tx.Remove(v.key(queueKind, q.Name()))
	}
	q.Delete()
}

// Unused deletes a queue that has expired or lost its last consumer.
func (c *core) Unused(q *queue.Queue) { c.vhosts[q.Spec().VHost].deleteQueue(q) }
