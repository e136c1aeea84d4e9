package amqp

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/duemq/duemq/internal/auth"
	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/wire"
)

const (
	// closeTimeout is how long a client has to answer a close.
	closeTimeout = 3 * time.Second
	// flushTimeout is how long a client that has said goodbye has to read what is still on its way.
	flushTimeout = 30 * time.Second
	// silentHeartbeats is how many intervals a client may be silent for.
	silentHeartbeats = 3
)

// These end the reader of a connection that was closed by the rules.
var (
	errGoodbye  = errors.New("closed by the client")
	errAnswered = errors.New("closed by the broker")
)

// connection is one client. But for the settings, which the handshake fixes, it belongs to the reader.
type connection struct {
	server  *Server
	socket  net.Conn
	session *broker.Session

	who        *auth.Identity
	channelMax int
	frameMax   int
	heartbeat  time.Duration

	frames   *wire.Reader
	silence  time.Duration // how long one read may take, or 0 for ever
	channels map[uint16]*channel
	recent   *channel
	batch    *broker.Batch
}

func (s *Server) serve(socket net.Conn) {
	defer func() { _ = socket.Close() }() // the writer may have closed it
	c := &connection{server: s, socket: socket, channels: map[uint16]*channel{}}
	c.frames = wire.NewReader(c)
	if err := c.handshake(); err != nil {
		if !errors.Is(err, io.EOF) { // a health check connects and leaves
			s.log.Warn("refused an AMQP connection", "peer", socket.RemoteAddr(), "reason", err)
		}
		return
	}
	_ = socket.SetDeadline(time.Time{}) // a broken socket fails the first read too
	c.silence = silentHeartbeats * c.heartbeat
	written := make(chan struct{})
	go func() {
		defer close(written)
		newWriter(c).run()
	}()
	c.reply(0, &wire.ConnectionOpenOk{})
	c.finish(c.read())
	<-written
}

// Read is the frame reader's source.
func (c *connection) Read(p []byte) (int, error) {
	if c.silence > 0 {
		if err := c.socket.SetReadDeadline(time.Now().Add(c.silence)); err != nil {
			return 0, err
		}
	}
	return c.socket.Read(p)
}

// read turns frames into commands until the connection must end, and says why.
func (c *connection) read() error {
	for {
		if c.batch != nil && (!c.frames.Buffered() || c.batch.Full()) {
			if err := c.submit(); err != nil {
				return err
			}
		}
		f, err := c.frames.Next()
		if err == nil {
			err = c.handle(f)
		}
		if err != nil {
			return err
		}
	}
}

// finish closes the session, in the way that the reason calls for.
func (c *connection) finish(reason error) {
	_, violated := errors.AsType[*violation](reason)
	switch {
	case errors.Is(reason, errGoodbye):
		_ = c.socket.SetWriteDeadline(time.Now().Add(flushTimeout)) // first, since the session may be waiting for the writer
		c.closeSession(&wire.ConnectionCloseOk{})
		c.linger(flushTimeout) // clients take it for an error if the socket ends on the heels of the close-ok
	case violated || errors.Is(reason, wire.ErrBadFrame):
		if !violated {
			reason = violate(wire.FrameError, 0, "%v", reason)
		}
		c.server.log.Warn("closing an AMQP connection", "peer", c.socket.RemoteAddr(), "reason", reason)
		_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
		c.closeSession(closeFor(0, reason, 0))
		c.linger(closeTimeout)
	default:
		c.server.log.Debug("an AMQP connection has ended", "peer", c.socket.RemoteAddr(), "reason", reason)
		_ = c.socket.Close() // so that the writer stops too
		c.closeSession(nil)
	}
}

func (c *connection) closeSession(farewell wire.Method) {
	c.run(nil, 0, 0, func() error {
		c.session.Close(farewell)
		return nil
	})
	_ = c.submit() // it fails only if the broker has stopped, which ends the writer too
}

// linger discards input until the client answers a close or goes, for at most the given time. Closing a socket that has
// unread input would reset it, and the client might never see why.
func (c *connection) linger(most time.Duration) {
	c.silence = 0
	if c.socket.SetReadDeadline(time.Now().Add(most)) != nil {
		return
	}
	for {
		f, err := c.frames.Next()
		if errors.Is(err, wire.ErrBadFrame) {
			_, _ = io.Copy(io.Discard, c.socket)
		}
		if err != nil || c.session != nil && f.MethodID() == wire.IDConnectionCloseOk {
			return
		}
	}
}

// commands is the batch that is being filled.
func (c *connection) commands() *broker.Batch {
	if c.batch == nil {
		c.batch = broker.NewBatch()
	}
	return c.batch
}

func (c *connection) submit() error {
	batch := c.batch
	c.batch = nil
	return c.session.Submit(batch)
}

func (c *connection) run(ch *broker.Channel, cause wire.MethodID, size int, run func() error) {
	c.commands().Run(ch, cause, size, run)
}

func (c *connection) reply(channel uint16, m wire.Method) {
	c.run(nil, 0, 0, func() error {
		c.session.Reply(channel, m)
		return nil
	})
}

func (c *connection) handle(f wire.Frame) error {
	switch {
	case f.Type == wire.FrameHeartbeat && f.Channel == 0:
		return nil
	case f.Type == wire.FrameHeartbeat || f.Type != wire.FrameMethod && f.Channel == 0:
		return violate(wire.UnexpectedFrame, 0, "type %d, on channel %d", f.Type, f.Channel)
	case f.Channel == 0:
		return c.handleOwn(f)
	}
	if c.recent == nil || c.recent.number != f.Channel {
		if c.recent = c.channels[f.Channel]; c.recent == nil {
			return c.openChannel(f)
		}
	}
	return c.recent.handle(f)
}

// handleOwn handles a method of the connection itself.
func (c *connection) handleOwn(f wire.Frame) error {
	m, err := wire.DecodeMethod(f.Payload)
	if err != nil {
		return undecodable(f.MethodID(), err)
	}
	switch m.(type) {
	case *wire.ConnectionClose:
		return errGoodbye
	case *wire.ConnectionCloseOk:
		return errAnswered
	case *wire.ConnectionUpdateSecret:
		// A secret is renewed only where logins are tokens that expire. A password needs nothing.
		c.reply(0, &wire.ConnectionUpdateSecretOk{})
		return nil
	default:
		return violate(wire.ChannelError, m.ID(), "unexpected method in connection state running")
	}
}

func (c *connection) openChannel(f wire.Frame) error {
	switch id := f.MethodID(); {
	case id == wire.IDChannelCloseOk:
		return nil // both sides closed at once, and the client's close has already freed the number
	case f.Type != wire.FrameMethod:
		return violate(wire.UnexpectedFrame, 0, "expected method frame, got non method frame instead")
	case id != wire.IDChannelOpen:
		return violate(wire.ChannelError, id, "expected 'channel.open'")
	case len(c.channels) >= c.channelMax:
		return violate(wire.NotAllowed, 0, "number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), c.channelMax)
	}
	ch := &channel{conn: c, number: f.Channel, core: c.session.NewChannel(f.Channel)}
	c.channels[f.Channel] = ch
	c.run(ch.core, wire.IDChannelOpen, 0, func() error {
		ch.core.Open()
		c.session.Reply(ch.number, &wire.ChannelOpenOk{})
		return nil
	})
	return nil
}
