package broker

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

// Client describes who is connecting.
type Client struct {
	Who   *auth.Identity
	VHost string
	// WantsCancels says that it understands a cancel that it did not ask for.
	WantsCancels bool
	// QosReachesConsumers says that it expects a per-consumer prefetch to change its running consumers too.
	QosReachesConsumers bool
	// WantsBlocked says that it understands connection.blocked.
	WantsBlocked bool
	Link         Link
}

// Link describes a connection to an operator.
type Link struct {
	Peer, Local string // HOST:PORT
	TLS         *tls.ConnectionState
	Mechanism   string
	Properties  wire.Table // the client's
	Since       time.Time

	ChannelMax, FrameMax int
	Heartbeat            time.Duration
}

// Connect opens a session. The caller must submit a Close in the end, and run a writer until its last event.
func (b *Broker) Connect(client Client) (*Session, error) {
	return ask(context.Background(), b, func(c *core) (*Session, error) { return b.connect(client) })
}

func (b *Broker) connect(client Client) (*Session, error) {
	v, err := b.core.enter(client.Who, client.VHost)
	if err != nil {
		if b.core.vhosts[client.VHost] != nil {
			b.core.log.Warn("a user has no permissions in the vhost, and is told that it does not exist", "user", client.Who.Name(), "vhost", client.VHost)
		}
		return nil, refusal.New(refusal.NotAllowed, "%s", err)
	}
	if b.core.draining {
		return nil, ErrStopped
	}
	return b.newSession(v, client), nil
}
