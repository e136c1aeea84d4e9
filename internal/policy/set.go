package policy

import (
	"cmp"
	"slices"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/queue"
)

// Set is the policies of one vhost. The zero value is empty and ready.
type Set struct {
	tried []*Compiled // in this order
}

// Len is the number of policies.
func (s *Set) Len() int { return len(s.tried) }

// Has reports whether a policy has that name.
func (s *Set) Has(name string) bool {
	return slices.ContainsFunc(s.tried, func(p *Compiled) bool { return p.Name == name })
}

// Put adds a policy, in place of any that has its name.
func (s *Set) Put(p *Compiled) {
	s.Delete(p.Name)
	i, _ := slices.BinarySearchFunc(s.tried, p, func(a, b *Compiled) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	})
	s.tried = slices.Insert(s.tried, i, p)
}

// Delete removes the policy of that name, if there is one.
func (s *Set) Delete(name string) {
	s.tried = slices.DeleteFunc(s.tried, func(p *Compiled) bool { return p.Name == name })
}

// AppendTo appends the policies as they were given.
func (s *Set) AppendTo(dst []Policy) []Policy {
	for _, p := range s.tried {
		dst = append(dst, p.Policy)
	}
	return dst
}

// ForQueue returns the policy that a queue is under, or nil. Spend is told the steps of each pattern that is tried.
func (s *Set) ForQueue(q *queue.Queue, spend func(steps int)) *queue.Policy {
	own := ToClassicQueues
	if q.Rules().Quorum {
		own = ToQuorumQueues
	}
	for _, p := range s.tried {
		if (p.ApplyTo == ToAll || p.ApplyTo == ToQueues || p.ApplyTo == own) && p.forQueues.Suits(q) && p.matches(q.Name(), spend) {
			return p.forQueues
		}
	}
	return nil
}

// ForExchange is ForQueue for an exchange. The default one is under none, as in RabbitMQ.
func (s *Set) ForExchange(name string, spend func(steps int)) *exchange.Policy {
	for _, p := range s.tried {
		if (p.ApplyTo == ToAll || p.ApplyTo == ToExchanges) && name != "" && p.matches(name, spend) {
			return p.forExchanges
		}
	}
	return nil
}

func (p *Compiled) matches(name string, spend func(steps int)) bool {
	matched, steps := p.names.MatchCounting(name)
	spend(steps)
	return matched
}
