package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/auth"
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

var policyTargets = []string{ToAll, ToQueues, ToClassicQueues, ToQuorumQueues, ToStreams, ToExchanges}

// Policy gives settings to the queues and exchanges of a vhost whose names match a pattern. Of the policies that match,
// only the one with the highest priority applies; among equals, the first by name.
type Policy struct {
	VHost, Name, Pattern string
	ApplyTo              string // "" is ToAll
	Priority             int
	Definition           wire.Table
}

func (p Policy) resource() string { return refusal.Resource("policy", p.Name, p.VHost) }

// policy is a Policy that has been checked. It never changes.
type policy struct {
	Policy
	names        *pattern.Pattern
	forQueues    *queue.Policy
	forExchanges *exchange.Policy
}

// compilePolicy checks a policy. It needs nothing of the loop.
func compilePolicy(p Policy) (_ *policy, err error) {
	p.ApplyTo = cmp.Or(p.ApplyTo, ToAll)
	if err := cmp.Or(checkName("policy", p.Name), refusal.CheckArgsSize(p.Definition)); err != nil {
		return nil, err
	}
	if !slices.Contains(policyTargets, p.ApplyTo) {
		return nil, refusal.New(refusal.Invalid, "invalid apply-to for %s: %.64q is not one of %s",
			p.resource(), p.ApplyTo, strings.Join(policyTargets, ", "))
	}
	if p.Definition, err = slices.Clone(p.Definition).Normalize(); err != nil {
		return nil, refusal.New(refusal.Invalid, "invalid definition for %s: %v", p.resource(), err)
	}
	for key := range p.Definition.All() {
		if !queue.IsPolicyKey(string(key)) && string(key) != exchange.PolicyKey {
			return nil, refusal.New(refusal.Invalid, "invalid key '%s' for %s: DueMQ has no such setting", key, p.resource())
		}
	}
	compiled := &policy{Policy: p}
	if compiled.names, err = pattern.Compile(p.Pattern); err != nil {
		return nil, refusal.New(refusal.Invalid, "invalid pattern for %s: %v", p.resource(), err)
	}
	if compiled.forQueues, err = queue.NewPolicy(p.Name, p.resource(), p.Definition); err != nil {
		return nil, err
	}
	if compiled.forExchanges, err = exchange.NewPolicy(p.Name, p.resource(), p.Definition); err != nil {
		return nil, err
	}
	return compiled, nil
}

// Policies lists the policies of a vhost, or with "" of every vhost that who enters, by vhost and name.
func (b *Broker) Policies(ctx context.Context, who *auth.Identity, vhostName string) ([]Policy, error) {
	if err := who.NeedTag(auth.Policymaker); err != nil {
		return nil, err
	}
	all, err := ask(ctx, b, func(c *core) (all []Policy, err error) {
		if vhostName != "" {
			v, err := c.enter(who, vhostName)
			if err != nil {
				return nil, err
			}
			return v.appendPolicies(nil), nil
		}
		for _, v := range c.vhosts {
			if who.Enters(v.name) {
				all = v.appendPolicies(all)
			}
		}
		return all, nil
	})
	sortPolicies(all)
	return all, err
}

func (v *vhost) appendPolicies(dst []Policy) []Policy {
	for _, p := range v.policies {
		dst = append(dst, p.Policy)
	}
	return dst
}

func sortPolicies(all []Policy) {
	slices.SortFunc(all, func(a, b Policy) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
}

// PutPolicy makes or replaces a policy, and returns once it has reached every queue and exchange.
func (b *Broker) PutPolicy(ctx context.Context, who *auth.Identity, p Policy) (created bool, err error) {
	if err := cmp.Or(who.NeedTag(auth.Policymaker), mayEnter(who, p.VHost)); err != nil {
		return false, err
	}
	compiled, err := compilePolicy(p)
	if err != nil {
		return false, err
	}
	if len(p.Definition) == 0 {
		return false, refusal.New(refusal.Invalid, "invalid definition for %s: it is empty", p.resource())
	}
	return b.changePolicies(ctx, who, p.VHost, func(v *vhost) (bool, error) {
		isNew := v.findPolicy(p.Name) < 0
		if isNew {
			if err := v.core.checkGrowth(growth{policies: 1}); err != nil {
				return false, err
			}
		}
		v.putPolicy(compiled)
		v.core.log.Info("set a policy", "vhost", v.name, "policy", p.Name, "by", who.Name())
		return isNew, nil
	})
}

// DeletePolicy removes a policy, and returns once no queue or exchange is under it.
func (b *Broker) DeletePolicy(ctx context.Context, who *auth.Identity, vhostName, name string) error {
	if err := who.NeedTag(auth.Policymaker); err != nil {
		return err
	}
	_, err := b.changePolicies(ctx, who, vhostName, func(v *vhost) (bool, error) {
		i := v.findPolicy(name)
		if i < 0 {
			return false, refusal.Missing("policy", name, v.name)
		}
		v.policies = slices.Delete(v.policies, i, i+1)
		v.recount()
		v.core.tx.Remove(v.key(policyKind, name))
		v.core.log.Info("deleted a policy", "vhost", v.name, "policy", name, "by", who.Name())
		return false, nil
	})
	return err
}

// changePolicies makes a change once, and then takes as many turns as it needs to apply it.
func (b *Broker) changePolicies(ctx context.Context, who *auth.Identity, vhostName string, change func(*vhost) (bool, error)) (bool, error) {
	var changed *vhost
	var created bool
	return ask(ctx, b, func(c *core) (bool, error) {
		if changed == nil {
			v, err := c.enter(who, vhostName)
			if err != nil {
				return false, err
			}
			if created, err = change(v); err != nil {
				return false, err
			}
			changed = v
			v.outdatePolicies()
		}
		return created, changed.applyPolicies()
	})
}
