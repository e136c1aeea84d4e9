package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/duemq/duemq/queue"
)

// outdated is what a change of policy has yet to reach. Which policy a queue or an exchange is under is not stored: a
// restart works it out again.
type outdated struct {
	queues    []*queue.Queue
	exchanges []*entrance
}

func (v *vhost) findPolicy(name string) int {
	return slices.IndexFunc(v.policies, func(p *policy) bool { return p.Name == name })
}

func (v *vhost) putPolicy(p *policy) {
	v.storePolicy(p.Policy)
	if i := v.findPolicy(p.Name); i >= 0 {
		v.policies = slices.Delete(v.policies, i, i+1)
	}
	v.addPolicy(p)
}

func (v *vhost) addPolicy(p *policy) {
	i, _ := slices.BinarySearchFunc(v.policies, p, func(a, b *policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	})
	v.policies = slices.Insert(v.policies, i, p)
	v.recount()
}

// outdatePolicies leaves every queue and exchange for applyPolicies.
func (v *vhost) outdatePolicies() {
	v.outdated = outdated{
		queues:    slices.AppendSeq(make([]*queue.Queue, 0, len(v.queues)), maps.Values(v.queues)),
		exchanges: slices.Collect(v.topology.Unordered()),
	}
}

// applyPolicies returns errAgain if the allowance is spent before all is up to date. Exchanges come first, so that what
// a new limit dead-letters finds the alternate exchange that came with it.
func (v *vhost) applyPolicies() error {
	for o := &v.outdated; !v.deleted && len(o.exchanges)+len(o.queues) > 0; {
		if len(o.exchanges) > 0 {
			v.governExchange(o.exchanges[0])
			o.exchanges = o.exchanges[1:]
		} else {
			v.governQueue(o.queues[0])
			o.queues = o.queues[1:]
		}
		if v.core.tx.Spend(0); v.core.tx.Spent() {
			return errAgain
		}
	}
	v.outdated = outdated{}
	return nil
}

func (v *vhost) governQueue(q *queue.Queue) {
	own := ToClassicQueues
	if q.Rules().Quorum {
		own = ToQuorumQueues
	}
	for _, p := range v.policies {
		if (p.ApplyTo == ToAll || p.ApplyTo == ToQueues || p.ApplyTo == own) && p.forQueues.Suits(q) && v.matches(p, q.Name()) {
			q.SetPolicy(p.forQueues)
			return
		}
	}
	q.SetPolicy(nil)
}

// governExchange leaves out the default exchange, as RabbitMQ does.
func (v *vhost) governExchange(x *entrance) {
	for _, p := range v.policies {
		if (p.ApplyTo == ToAll || p.ApplyTo == ToExchanges) && x.Name() != "" && v.matches(p, x.Name()) {
			x.SetPolicy(p.forExchanges)
			return
		}
	}
	x.SetPolicy(nil)
}

func (v *vhost) matches(p *policy, name string) bool {
	matched, steps := p.names.MatchCounting(name)
	v.core.tx.Spend(steps)
	return matched
}
