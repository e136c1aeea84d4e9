package broker

import (
	"context"
	"time"

	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/scheduler"
)

// Scheduled is a message that has been stored for later.
type Scheduled struct {
	ID        scheduler.ID
	DeliverAt time.Time
}

// Schedule holds an admitted message for a delay, and then routes it through its exchange, which may be of any type.
func (b *Broker) Schedule(ctx context.Context, vhostName string, m *message.Message, delayMs int64) (Scheduled, error) {
	return ask(ctx, b, func(c *core) (Scheduled, error) {
		v, err := c.findVHost(vhostName)
		if err != nil {
			return Scheduled{}, err
		}
		x, err := v.findEntrance(m.Exchange)
		if err != nil {
			return Scheduled{}, err
		}
		c.counters.Published++
		due := c.stamp + delayMs
		return Scheduled{c.scheduler.Schedule(c.scheduler.Lane(v.name, x.Name()), due, m), time.UnixMilli(due).UTC()}, nil
	})
}

// findEntrance returns an exchange that clients may publish to.
func (v *vhost) findEntrance(name []byte) (*entrance, error) {
	x := v.topology.Lookup(name)
	if x == nil {
		return nil, refusal.Missing("exchange", string(name), v.name)
	}
	if x.Spec().Internal {
		return nil, refusal.New(refusal.AccessRefused, "cannot publish to internal %s", refusal.Resource("exchange", x.Name(), v.name))
	}
	return x, nil
}
