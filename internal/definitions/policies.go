package definitions

import (
	"cmp"

	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

// foreignKeys are the keys of RabbitMQ's policies that mean nothing here, with the queues that take each. RabbitMQ
// applies a policy only to queues that take all of its keys.
var foreignKeys = map[string]string{
	"ha-mode":                broker.ToClassicQueues,
	"ha-params":              broker.ToClassicQueues,
	"ha-sync-mode":           broker.ToClassicQueues,
	"ha-sync-batch-size":     broker.ToQueues,
	"ha-promote-on-shutdown": broker.ToClassicQueues,
	"ha-promote-on-failure":  broker.ToClassicQueues,
	"queue-mode":             broker.ToClassicQueues,
	"queue-master-locator":   broker.ToClassicQueues,
	"queue-version":          broker.ToQueues,

	"max-in-memory-length":          broker.ToQuorumQueues,
	"max-in-memory-bytes":           broker.ToQuorumQueues,
	"target-group-size":             broker.ToQuorumQueues,
	"consumer-disconnected-timeout": broker.ToQueues,

	"max-age":                       broker.ToStreams,
	"initial-cluster-size":          broker.ToStreams,
	"stream-max-segment-size-bytes": broker.ToStreams,
	"stream-filter-size-bytes":      broker.ToQueues,

	inertKey:                  broker.ToQueues,
	"federation-upstream":     broker.ToQueues,
	"federation-upstream-set": broker.ToQueues,
	"shards-per-node":         broker.ToQueues,
	"routing-key":             broker.ToQueues,
}

// inertKey, set to RabbitMQ's default, stands in for an empty definition, which RabbitMQ refuses.
const inertKey, inertValue = "queue-leader-locator", "client-local"

// policies takes the foreign keys out. A policy with none left is kept if it hides one that has some, since only one
// policy applies to a queue and the hidden one might start to drop messages.
func (p *parser) policies() {
	all := make([]broker.Policy, len(p.file.Policies))
	lowest := map[string]int{} // by vhost, the priority of the last policy that does something
	for i, given := range p.file.Policies {
		spec := given.Spec()
		if spec.VHost = p.place(given.VHost, "policy", given.Name); given.Pattern == nil {
			p.check(invalid("%s has no pattern", resourceOf(spec)))
			return
		}
		spec.Pattern = *given.Pattern
		all[i] = p.withoutForeignKeys(spec)
		if priority, some := lowest[spec.VHost]; len(all[i].Definition) > 0 && (!some || spec.Priority < priority) {
			lowest[spec.VHost] = spec.Priority
		}
	}
	for _, spec := range all {
		if priority, some := lowest[spec.VHost]; len(spec.Definition) > 0 || some && priority < spec.Priority && spec.ApplyTo != broker.ToStreams {
			p.out.Policies = append(p.out.Policies, spec)
		} else {
			p.skip("%s: nothing is left of it", resourceOf(spec))
		}
	}
}

func resourceOf(p broker.Policy) string { return refusal.Resource("policy", p.Name, p.VHost) }

func (p *parser) withoutForeignKeys(spec broker.Policy) broker.Policy {
	given := spec.Definition
	_, forExchanges := given.Get("alternate-exchange")
	spec.Definition, spec.ApplyTo = nil, cmp.Or(spec.ApplyTo, broker.ToAll)
	for key, v := range given.All() {
		takers, foreign := foreignKeys[string(key)]
		if !foreign {
			spec.Definition = spec.Definition.Append(string(key), v)
			continue
		}
		note := ""
		if narrower := narrow(spec.ApplyTo, takers); narrower != spec.ApplyTo && !forExchanges {
			spec.ApplyTo, note = narrower, "; the policy applies to "+narrower+", as that key made it"
		}
		p.skip("key '%s' of %s: DueMQ has no use for it%s", key, resourceOf(spec), note)
	}
	return spec
}

// narrow returns what is left of an apply-to if only some queues take the policy.
func narrow(applyTo, takers string) string {
	if takers != broker.ToQueues && (applyTo == broker.ToAll || applyTo == broker.ToQueues) {
		return takers
	}
	return applyTo
}

// exportedPolicy is PolicyOf with a definition that is never empty.
func exportedPolicy(p broker.Policy) Policy {
	if len(p.Definition) == 0 {
		p.Definition = wire.Table(nil).Append(inertKey, wire.String(inertValue))
	}
	return PolicyOf(p)
}
