package broker

import (
	"context"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/bridge/handoff"
)

// Bridges returns the bridges of every vhost, by vhost and name.
func (b *Broker) Bridges(ctx context.Context, who *auth.Identity) ([]handoff.Status, error) {
	if err := who.NeedTag(auth.Administrator); err != nil {
		return nil, err
	}
	return ask(ctx, b, func(c *core) (all []handoff.Status, _ error) {
		for _, br := range c.sortedBridges() {
			all = append(all, br.status())
		}
		return all, nil
	})
}

// GetBridge returns one bridge.
func (b *Broker) GetBridge(ctx context.Context, who *auth.Identity, vhostName, name string) (handoff.Status, error) {
	if err := who.NeedTag(auth.Administrator); err != nil {
		return handoff.Status{}, err
	}
	return ask(ctx, b, func(c *core) (handoff.Status, error) {
		br, err := c.findBridge(vhostName, name)
		if err != nil {
			return handoff.Status{}, err
		}
		return br.status(), nil
	})
}

func (br *bridge) status() handoff.Status {
	count := br.vhost.core.scheduler.CountOf(br.vhost.name, br.entrance.Name())
	return handoff.Status{
		Spec: br.link.Spec, LocalExchange: br.entrance.Name(), Condition: br.link.health.Condition(),
		Pending: count.Pending, Waiting: br.queue.Ready() + br.held, Parked: count.Parked, Received: br.received, Forwarded: br.forwarded,
	}
}
