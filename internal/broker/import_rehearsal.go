package broker

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/queue"
)

// rehearsal plays an import on stand-ins for the vhosts, to find whatever would stop it half way.
type rehearsal struct {
	core   *core
	stages map[string]*stage
	users  map[string]bool
	more   growth
}

// stage stands in for a vhost. It has what the import adds, and those of the real exchanges and queues that it names.
type stage struct {
	real             *vhost // nil if the import makes it
	defaultQueueType string
	topology         *exchange.Topology[struct{}]
	queues           map[string]queue.Spec // the new ones
	policies         map[string]bool
}

func (im *importation) rehearse(c *core) error {
	r := rehearsal{core: c, stages: map[string]*stage{}, users: map[string]bool{}}
	for _, h := range im.VHosts {
		if c.vhosts[h.Name] == nil && r.stages[h.Name] == nil {
			r.more.vhosts++
		}
		r.addStage(h.Name).defaultQueueType = h.DefaultQueueType
	}
	for _, u := range im.Users {
		r.users[u.Name] = true
	}
	for _, p := range im.Permissions {
		if _, err := r.stage(p.VHost, "permissions of user", p.User); err != nil {
			return err
		}
		if !r.users[p.User] && !c.hasUser(p.User) {
			return refusal.New(refusal.Invalid, "permissions in vhost '%s' are for user '%s', who is not defined", p.VHost, p.User)
		}
	}
	if err := each(im.Policies, r.policy); err != nil {
		return err
	}
	if err := each(im.Exchanges, r.exchange); err != nil {
		return err
	}
	if err := each(im.Queues, r.queue); err != nil {
		return err
	}
	if err := each(im.Bindings, r.binding); err != nil {
		return err
	}
	if r.more == (growth{}) {
		return nil // so a broker that is short of disk still starts with its usual file
	}
	const recordBytes = 128
	return cmp.Or(c.checkGrowth(r.more), c.admit(r.more.bytes+recordBytes*(r.more.exchanges+r.more.queues+r.more.bindings)))
}

func each[T any](all []T, check func(T) error) error {
	for _, one := range all {
		if err := check(one); err != nil {
			return err
		}
	}
	return nil
}

// unfit says which definition a refusal is about. Whatever its kind was, the file is at fault.
func unfit(err error, what string) error {
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), what) {
		return refusal.New(refusal.Invalid, "%v", err)
	}
	return refusal.New(refusal.Invalid, "%s: %v", what, err)
}

func (r *rehearsal) addStage(name string) *stage {
	r.stages[name] = &stage{
		real: r.core.vhosts[name], topology: exchange.New[struct{}](name), queues: map[string]queue.Spec{}, policies: map[string]bool{},
	}
	return r.stages[name]
}

// stage finds the vhost of the definition that has that kind and name.
func (r *rehearsal) stage(vhostName, kind, name string) (*stage, error) {
	if s := r.stages[vhostName]; s != nil {
		return s, nil
	}
	v := r.core.vhosts[vhostName]
	if v == nil {
		return nil, refusal.New(refusal.Invalid, "%s: that vhost is not defined", refusal.Resource(kind, name, vhostName))
	}
	s := r.addStage(vhostName)
	s.defaultQueueType = v.about.DefaultQueueType
	return s, nil
}

// borrowExchange puts the real exchange of that name, if there is one, on the stage.
func (s *stage) borrowExchange(name string) {
	if s.real == nil || s.topology.Lookup([]byte(name)) != nil {
		return
	}
	if x := s.real.topology.Lookup([]byte(name)); x != nil {
		_, _ = s.topology.Declare(x.Spec()) // it has passed these checks before
	}
}

func (s *stage) realQueue(name string) *queue.Queue {
	if s.real == nil {
		return nil
	}
	return s.real.queues[name]
}

func (r *rehearsal) policy(p Policy) error {
	s, err := r.stage(p.VHost, "policy", p.Name)
	if err != nil {
		return err
	}
	if !s.policies[p.Name] && (s.real == nil || s.real.findPolicy(p.Name) < 0) {
		r.more.policies++
	}
	s.policies[p.Name] = true
	return nil
}

func (r *rehearsal) exchange(x ExchangeDefinition) error {
	s, err := r.stage(x.VHost, "exchange", x.Name)
	if err != nil {
		return err
	}
	s.borrowExchange(x.Name)
	created, err := s.topology.Declare(x.Spec)
	if created {
		r.more.add(growth{exchanges: 1, bytes: len(x.Args)}, 1)
	}
	return unfit(err, refusal.Resource("exchange", x.Name, x.VHost))
}

func (r *rehearsal) queue(spec queue.Spec) error {
	s, err := r.stage(spec.VHost, "queue", spec.Name)
	if err != nil {
		return err
	}
	existing := s.realQueue(spec.Name)
	spec = typed(spec, s.defaultQueueType, existing)
	rules, err := queue.ParseRules(spec)
	switch earlier, repeated := s.queues[spec.Name]; {
	case err != nil:
	case existing != nil:
		err = s.real.checkRedeclared(existing, spec, nil)
	case repeated:
		err = earlier.CheckEquivalent(spec)
	default:
		err = cmp.Or(checkName("queue", spec.Name), rules.CheckType(spec))
		s.queues[spec.Name] = spec
		s.topology.AddQueue(spec.Name, struct{}{}, spec.Durable)
		r.more.add(growth{queues: 1, bytes: len(spec.Args)}, 1)
	}
	return unfit(err, spec.Resource())
}

func (r *rehearsal) binding(b BindingDefinition) error {
	s, err := r.stage(b.VHost, "a binding of exchange", b.Source)
	if err != nil {
		return err
	}
	if s.borrowExchange(b.Source); b.ToExchange {
		s.borrowExchange(b.Destination)
	} else if s.realQueue(b.Destination) != nil {
		s.topology.AddQueue(b.Destination, struct{}{}, false)
	}
	bound, err := s.topology.Bind(b.Binding)
	if err != nil {
		return unfit(err, b.describe())
	}
	if bound.Created && (s.real == nil || !s.real.topology.HasBinding(b.Binding)) {
		r.more.add(growth{bindings: 1, bytes: max(b.Weight(), bound.Binding.Weight())}, 1)
	}
	return nil
}

func (b BindingDefinition) describe() string {
	return fmt.Sprintf("binding '%s' from exchange '%s' to %s", b.Key, b.Source, refusal.Resource(b.destinationKind(), b.Destination, b.VHost))
}

func (b BindingDefinition) destinationKind() string {
	if b.ToExchange {
		return "exchange"
	}
	return "queue"
}
