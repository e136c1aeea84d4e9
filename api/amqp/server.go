// Package amqp is DueMQ's AMQP 0-9-1 server.
//
// A connection has two goroutines. Its reader parses frames into batches of commands for the broker, and its writer
// encodes the broker's events into frames. They share nothing but the socket: every reply, even to a protocol error,
// goes through the broker's loop, which keeps it in order with deliveries and holds it back until the disk is synced.
//
// Invariant: what a client sends, or fails to read, costs a bounded amount of memory and slows nobody else.
package amqp

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/wire"
)

// acceptPause follows a failed accept, which usually means that the process has run out of descriptors.
const acceptPause = 100 * time.Millisecond

// Server serves AMQP on one listener.
type Server struct {
	broker   *broker.Broker
	log      *slog.Logger
	listener net.Listener
	greeting wire.ConnectionStart

	accepting sync.WaitGroup
	serving   sync.WaitGroup
	mu        sync.Mutex
	sockets   map[net.Conn]struct{}
}

// Serve starts to accept connections. The version is DueMQ's own, which clients are told.
func Serve(listener net.Listener, b *broker.Broker, version string, log *slog.Logger) *Server {
	s := &Server{broker: b, log: log, listener: listener, greeting: greeting(version), sockets: map[net.Conn]struct{}{}}
	s.accepting.Go(s.accept)
	return s
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.log.Error("cannot accept an AMQP connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		s.mu.Lock()
		s.sockets[socket] = struct{}{}
		s.mu.Unlock()
		s.serving.Go(func() {
			s.serve(socket)
			s.mu.Lock()
			delete(s.sockets, socket)
			s.mu.Unlock()
		})
	}
}

// Close stops accepting, gives the connections a while to end, and cuts those that have not. Draining the broker first
// tells their clients why.
func (s *Server) Close(grace time.Duration) error {
	err := s.listener.Close()
	s.accepting.Wait()
	cut := time.AfterFunc(grace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for socket := range s.sockets {
			_ = socket.Close() // its own goroutines may be doing the same
		}
	})
	defer cut.Stop()
	s.serving.Wait()
	return err
}
