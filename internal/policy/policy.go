// Package policy checks policies, and chooses the one that a queue or an exchange is under. What a policy's keys mean
// is up to packages queue and exchange.
//
// Invariant: the choice depends only on the policies and on the name and type of what they are for. So it is not stored,
// and a restart makes the same one.
package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/pattern"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
	"github.com/duemq/duemq/queue"
)

// What a policy can apply to. There are no streams, so a policy for them matches nothing.
const (
	ToAll           = "all"
	ToQueues        = "queues"
	ToClassicQueues = "classic_queues"
	ToQuorumQueues  = "quorum_queues"
	ToStreams       = "streams"
	ToExchanges     = "exchanges"
)

var targets = []string{ToAll, ToQueues, ToClassicQueues, ToQuorumQueues, ToStreams, ToExchanges}

// Policy gives settings to the queues and exchanges of a vhost whose names match a pattern. Of the policies that match,
// only the one with the highest priority applies; among equals, the first by name.
type Policy struct {
	VHost, Name, Pattern string
	ApplyTo              string // "" is ToAll
	Priority             int
	Definition           wire.Table
}

// Resource names the policy in an error text.
func (p Policy) Resource() string { return refusal.Resource("policy", p.Name, p.VHost) }

// Compare orders policies by vhost and name.
func Compare(a, b Policy) int {
	return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
}

// Compiled is a Policy that has been checked. It never changes.
type Compiled struct {
	Policy
	names        *pattern.Pattern
	forQueues    *queue.Policy
	forExchanges *exchange.Policy
}

// Compile checks a policy.
func Compile(p Policy) (_ *Compiled, err error) {
	p.ApplyTo = cmp.Or(p.ApplyTo, ToAll)
	if err := cmp.Or(refusal.CheckName("policy", p.Name), refusal.CheckArgsSize(p.Definition)); err != nil {
		return nil, err
	}
	if !slices.Contains(targets, p.ApplyTo) {
		return nil, refusal.New(refusal.Invalid, "invalid apply-to for %s: %.64q is not one of %s",
			p.Resource(), p.ApplyTo, strings.Join(targets, ", "))
	}
	if p.Definition, err = slices.Clone(p.Definition).Normalize(); err != nil {
		return nil, refusal.New(refusal.Invalid, "invalid definition for %s: %v", p.Resource(), err)
	}
	for key := range p.Definition.All() {
		if !queue.IsPolicyKey(string(key)) && string(key) != exchange.PolicyKey {
			return nil, refusal.New(refusal.Invalid, "invalid key '%s' for %s: DueMQ has no such setting", key, p.Resource())
		}
	}
	compiled := &Compiled{Policy: p}
	if compiled.names, err = pattern.Compile(p.Pattern); err != nil {
		return nil, refusal.New(refusal.Invalid, "invalid pattern for %s: %v", p.Resource(), err)
	}
	if compiled.forQueues, err = queue.NewPolicy(p.Name, p.Resource(), p.Definition); err != nil {
		return nil, err
	}
	if compiled.forExchanges, err = exchange.NewPolicy(p.Name, p.Resource(), p.Definition); err != nil {
		return nil, err
	}
	return compiled, nil
}
