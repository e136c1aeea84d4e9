package broker

import (
	"context"
	"sync"
	"time"

	"github.com/duemq/duemq/internal/auth"
)

// BridgeState is how a bridge, or one of its two connections, is doing. A later state is worse than an earlier one.
type BridgeState uint8

// The states.
const (
	BridgeRunning    BridgeState = iota
	BridgeConnecting             // for the first time
	BridgePaused                 // an alarm here keeps it from taking messages
	BridgeBlocked                // an alarm of the remote keeps it from sending them
	BridgeDown                   // it tries again and again
)

// BridgeStates lists the states.
var BridgeStates = []BridgeState{BridgeRunning, BridgeConnecting, BridgePaused, BridgeBlocked, BridgeDown}

func (s BridgeState) String() string {
	return [...]string{"running", "connecting", "paused", "blocked", "down"}[s]
}

// BridgeSide is one of a bridge's two connections.
type BridgeSide uint8

// The sides.
const (
	Consuming BridgeSide = iota
	Publishing
)

func (s BridgeSide) String() string { return [...]string{"consuming", "publishing"}[s] }

// BridgeStatus is a bridge as it stands.
type BridgeStatus struct {
	BridgeSpec
	LocalExchange string      // the name under which its messages are pending or parked
	State         BridgeState // the worse of its two sides

	Pending, Waiting, Parked int64 // Waiting are due, and not yet confirmed by the remote

	// Since the broker started.
	Received, Forwarded int64
	Failures            int64 // connections that were lost or could not be made
	LastError           string
	LastErrorAt         time.Time
}

// Bridges returns the bridges of every vhost, by vhost and name.
func (b *Broker) Bridges(ctx context.Context, who *auth.Identity) ([]BridgeStatus, error) {
	if err := who.NeedTag(auth.Administrator); err != nil {
		return nil, err
	}
	return ask(ctx, b, func(c *core) (all []BridgeStatus, _ error) {
		for _, br := range c.sortedBridges() {
			all = append(all, br.status())
		}
		return all, nil
	})
}

// GetBridge returns one bridge.
func (b *Broker) GetBridge(ctx context.Context, who *auth.Identity, vhostName, name string) (BridgeStatus, error) {
	if err := who.NeedTag(auth.Administrator); err != nil {
		return BridgeStatus{}, err
	}
	return ask(ctx, b, func(c *core) (BridgeStatus, error) {
		br, err := c.findBridge(vhostName, name)
		if err != nil {
			return BridgeStatus{}, err
		}
		return br.status(), nil
	})
}

func (br *bridge) status() BridgeStatus {
	count, h := br.vhost.core.scheduler.CountOf(br.vhost.name, br.entrance.Name()), &br.health
	h.mu.Lock()
	defer h.mu.Unlock()
	return BridgeStatus{
		BridgeSpec: br.link.BridgeSpec, LocalExchange: br.entrance.Name(), State: max(h.states[Consuming], h.states[Publishing]),
		Pending: count.Pending, Waiting: br.queue.Ready() + br.held, Parked: count.Parked,
		Received: br.received, Forwarded: br.forwarded, Failures: h.failures, LastError: h.lastError, LastErrorAt: h.lastErrorAt,
	}
}

// bridgeHealth is what a bridge's connections report. They do so from their own goroutines.
type bridgeHealth struct {
	mu          sync.Mutex
	reporter    *BridgeLink // the connections of an earlier definition are not listened to
	states      [2]BridgeState
	failures    int64
	lastError   string
	lastErrorAt time.Time
}

func (h *bridgeHealth) reset(reporter *BridgeLink) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reporter, h.states = reporter, [2]BridgeState{BridgeConnecting, BridgeConnecting}
	h.lastError, h.lastErrorAt = "", time.Time{}
}

func (h *bridgeHealth) noteError(text string, at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastError, h.lastErrorAt = text, at
}

// Report sets the state of one side. A cause that is not nil becomes the bridge's last error.
func (l *BridgeLink) Report(side BridgeSide, state BridgeState, cause error) {
	h := &l.bridge.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reporter != l {
		return
	}
	if h.states[side] = state; state == BridgeDown {
		h.failures++
	}
	if cause != nil {
		h.lastError, h.lastErrorAt = cause.Error(), l.broker.now()
	}
}
