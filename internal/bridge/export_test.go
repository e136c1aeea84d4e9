package bridge

import (
	"log/slog"
	"time"

	"github.com/duemq/duemq/internal/broker"
)

// StartWithPatience is Start with other waits for a confirm and for a stop, and with short back-offs.
func StartWithPatience(b *broker.Broker, log *slog.Logger, confirm, stop time.Duration) *Service {
	return start(b, log, patience{confirm, stop, time.Millisecond, 10 * time.Millisecond})
}
