package amqp

import (
	"net"
	"time"

	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
)

// TurnAway tells a client why there is no broker to serve it. It plays the handshake up to connection.open, because
// clients report a close before that as a wrong password. It checks no login, and leaves the socket to its caller.
func TurnAway(socket net.Conn, version string, reason error) {
	if socket.SetDeadline(time.Now().Add(handshakeTimeout)) != nil {
		return
	}
	frames := wire.NewReader(socket)
	if frames.ReadProtocolHeader() != nil {
		return
	}
	offer := greeting(version)
	offer.Mechanisms = mechanisms((&connection{socket: socket}).tlsState())
	for _, step := range []struct {
		say    []byte
		answer wire.MethodID
	}{
		{wire.AppendMethod(nil, 0, &offer), wire.IDConnectionStartOk},
		{wire.AppendMethod(nil, 0, &wire.ConnectionTune{ChannelMax: channelMax, FrameMax: wire.DefaultFrameMax}), wire.IDConnectionOpen},
		{wire.AppendMethod(nil, 0, closeFor(0, refusal.New(refusal.Unavailable, "%s", reason), wire.IDConnectionOpen)), wire.IDConnectionCloseOk},
	} {
		if _, err := socket.Write(step.say); err != nil {
			return
		}
		for answered := false; !answered; {
			f, err := frames.Next()
			if err != nil {
				return
			}
			answered = f.MethodID() == step.answer
		}
	}
}
