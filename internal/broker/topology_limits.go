package broker

import (
	"time"

	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

// The most of each kind of definition that a broker holds, in all its vhosts together. All of them live in RAM.
const (
	MaxVHosts    = 5_000
	MaxExchanges = 100_000 // besides those that every vhost has
	MaxQueues    = 200_000
	MaxBindings  = 500_000
	MaxPolicies  = 5_000
	// MaxArgumentBytes is for the arguments of exchanges, queues and bindings, and the words of long binding keys.
	MaxArgumentBytes = 128 << 20
)

// growth is a number of definitions: those that there are, or those that a change would add.
type growth struct{ vhosts, exchanges, queues, bindings, policies, bytes int }

func (g *growth) add(h growth, sign int) {
	g.vhosts += sign * h.vhosts
	g.exchanges += sign * h.exchanges
	g.queues += sign * h.queues
	g.bindings += sign * h.bindings
	g.policies += sign * h.policies
	g.bytes += sign * h.bytes
}

// topologies is what the core keeps about all vhosts together.
type topologies struct {
	total    growth
	lastTurn time.Time
}

// recount brings the broker's totals up to date with a change in this vhost.
func (v *vhost) recount() {
	var now growth
	if size := v.topology.Size(); !v.deleted {
		now = growth{1, size.Exchanges - v.builtins, size.Queues, size.Bindings, len(v.policies), size.Bytes + v.queueArgBytes}
	}
	v.core.topologies.total.add(v.counted, -1)
	v.core.topologies.total.add(now, 1)
	v.counted = now
}

// checkGrowth refuses a change that would pass a limit.
func (c *core) checkGrowth(more growth) error {
	have := &c.topologies.total
	for _, kind := range [...]struct {
		what             string
		have, more, most int
	}{
		{"vhosts", have.vhosts, more.vhosts, MaxVHosts},
		{"exchanges", have.exchanges, more.exchanges, MaxExchanges},
		{"queues", have.queues, more.queues, MaxQueues},
		{"bindings", have.bindings, more.bindings, MaxBindings},
		{"policies", have.policies, more.policies, MaxPolicies},
		{"bytes of arguments", have.bytes, more.bytes, MaxArgumentBytes},
	} {
		if kind.more > 0 && kind.have+kind.more > kind.most {
			return refusal.New(refusal.Invalid, "the broker's limit of %d %s is reached", kind.most, kind.what)
		}
	}
	return nil
}

// checkName refuses a name that AMQP could not carry.
func checkName(kind, name string) error {
	if name == "" || len(name) > wire.MaxShortString {
		return refusal.New(refusal.Invalid, "the name of a %s takes from 1 to %d bytes, not %d", kind, wire.MaxShortString, len(name))
	}
	return nil
}

// noteClock tells the queues how much further the wall clock has gone than the monotonic one since the last turn.
func (c *core) noteClock(now time.Time) {
	last := c.topologies.lastTurn
	c.topologies.lastTurn = now
	if step := now.Round(0).Sub(last.Round(0)) - now.Sub(last); step >= 10*time.Millisecond {
		c.queues.Skip(step.Milliseconds())
	}
}
