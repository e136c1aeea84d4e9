package exchange

import (
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

// PolicyKey is the one key of a policy that concerns an exchange.
const PolicyKey = argAlternate

// Policy is what a policy means to an exchange. It never changes, and many
// exchanges share it.
type Policy struct {
	name       string
	definition wire.Table
	alternate  string
}

// NewPolicy checks PolicyKey in a definition, and ignores the other keys. The
// resource names the policy in a refusal.
func NewPolicy(name, resource string, definition wire.Table) (*Policy, error) {
	v, present := definition.Get(PolicyKey)
	alternate, ok := v.Text()
	if present && (!ok || len(alternate) > wire.MaxShortString) {
		return nil, refusal.New(refusal.Invalid, "invalid key '%s' for %s: %s is not the name of an exchange", PolicyKey, resource, v)
	}
	return &Policy{name, definition, string(alternate)}, nil
}

// SetPolicy puts the exchange under a policy, or under none if p is nil. An
// alternate-exchange argument wins over the policy's.
func (x *Exchange[Q]) SetPolicy(p *Policy) {
	x.policy = p
	switch _, own := x.spec.Args.Get(argAlternate); {
	case own:
	case p == nil:
		x.alternate = ""
	default:
		x.alternate = p.alternate
	}
}

// Policy returns the name and the definition of the policy in force, if any.
func (x *Exchange[Q]) Policy() (name string, definition wire.Table) {
	if x.policy == nil {
		return "", nil
	}
	return x.policy.name, x.policy.definition
}
