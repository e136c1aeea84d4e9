package exchange

import (
	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/refusal"
)

// randomMatcher picks one of its queues for each message. RabbitMQ picks among those on the publisher's node, and
// here one node serves them all.
type randomMatcher[Q any] struct{ fanoutMatcher[Q] }

func (r *randomMatcher[Q]) add(b *binding[Q]) error {
	switch {
	case b.key != "":
		return refusal.New(refusal.Invalid, "Non empty binding '%s' key not permitted", b.key)
	case b.to.exchange != nil:
		return refusal.New(refusal.Invalid, "Destination not found")
	}
	return r.fanoutMatcher.add(b)
}

func (r *randomMatcher[Q]) match(_ *message.Message, out *Routes[Q]) {
	queues, drawn := r.all.destinations, scramble(out.draw)>>1
	for i := uint64(0); i < uint64(len(queues)) && !out.matched; i++ { // a deleted queue may still be bound
		out.reach(queues[(drawn+i)%uint64(len(queues))].member)
	}
}
