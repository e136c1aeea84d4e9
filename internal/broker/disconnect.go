package broker

import (
	"context"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/refusal"
)

// CloseConnection closes a connection, and tells its client the reason. Another user's needs an administrator.
func (b *Broker) CloseConnection(ctx context.Context, who *auth.Identity, name, reason string) error {
	return b.withConnection(ctx, who, name, func(s *Session) error {
		err := mayDisconnect(who, s.user())
		if err == nil {
			s.disconnect(who, reason)
		}
		return err
	})
}

// CloseConnectionsOf is CloseConnection for all that a user has.
func (b *Broker) CloseConnectionsOf(ctx context.Context, who *auth.Identity, user, reason string) error {
	if err := mayDisconnect(who, user); err != nil {
		return err
	}
	return b.survey(ctx, func(c *core, step func() bool) error {
		for s := range c.connections {
			if s.user() == user {
				s.disconnect(who, reason)
			}
			if !step() {
				break
			}
		}
		return nil
	})
}

func mayDisconnect(who *auth.Identity, user string) error {
	if who.Name() == user {
		return nil
	}
	return who.NeedTag(auth.Administrator)
}

func (s *Session) disconnect(who *auth.Identity, reason string) {
	s.core.log.Info("closing a connection on request", "connection", s.name(), "by", who.Name(), "reason", reason)
	s.fail(refusal.New(refusal.Unavailable, "%s", reason), 0)
}
