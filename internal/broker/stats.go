package broker

import (
	"context"

	"github.com/duemq/duemq/scheduler"
)

// Counters count events since the broker started.
type Counters struct {
	Published       int64 // messages that clients sent
	Unroutable      int64 // of those, the ones with no delay that no queue took
	MisplacedDelays int64 // of those, the ones whose x-delay reached no delayed exchange
	Fired           int64 // delayed messages that came due
	DeadLettered    int64
}

// Stats is a reading of the broker's kept counts.
type Stats struct {
	Counters
	Lanes   []scheduler.Count
	Parking scheduler.ParkingStatus
}

// Stats reads the counts.
func (b *Broker) Stats(ctx context.Context) (Stats, error) {
	return ask(ctx, b, func(c *core) (Stats, error) {
		return Stats{c.counters, c.scheduler.Counts(), c.scheduler.Parking()}, nil
	})
}

// Ready returns nil once the loop has taken a turn and its writes are on disk, unless the broker is stopping.
func (b *Broker) Ready(ctx context.Context) error {
	return b.do(ctx, func(c *core) error {
		if c.draining {
			return ErrStopped
		}
		return nil
	})
}
