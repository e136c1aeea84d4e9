package broker

import (
	"context"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/store"
	"github.com/duemq/duemq/scheduler"
)

// Matches is how many messages a filter selects.
type Matches struct {
	Listed     scheduler.Estimate // those that a listing would show the caller
	Changeable scheduler.Estimate // those of them that a bulk operation would reach
}

// Count counts pending messages, quickly however many there are. It is exact for an exchange and for times in whole
// seconds. Any other filter makes it read messages, and give bounds if there are too many.
func (b *Broker) Count(ctx context.Context, who *auth.Identity, f Filter) (Matches, error) {
	return b.countMatches(ctx, who, f.query())
}

// CountParked is Count for parked messages.
func (b *Broker) CountParked(ctx context.Context, who *auth.Identity, f ParkedFilter) (Matches, error) {
	return b.countMatches(ctx, who, f.query())
}

func (b *Broker) countMatches(ctx context.Context, who *auth.Identity, q scheduler.Query) (m Matches, err error) {
	var selection *scheduler.Selection
	var reckoning *scheduler.Reckoning
	err = b.view(ctx, func(c *core) (err error) {
		if selection, err = c.selectMessages(who, looking, q); err == nil {
			reckoning = c.scheduler.Reckon(selection)
		}
		return err
	}, func(r store.Reader) error {
		selection.Narrow(func(exchangeName string) bool { return looking.allowed(who, q.VHost, exchangeName) })
		return reckoning.Finish(r, func(l *scheduler.Lane, e scheduler.Estimate) {
			if m.Listed = m.Listed.Plus(e); changing.allowed(who, q.VHost, l.Exchange()) {
				m.Changeable = m.Changeable.Plus(e)
			}
		})
	})
	return m, err
}
