// Package server joins the store, the broker and the listeners into a running DueMQ. The command and the tests both
// start it from here.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/duemq/duemq/api/amqp"
	"github.com/duemq/duemq/api/rest"
	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/store"
)

// stopGrace is how long clients have to finish when the server stops.
const stopGrace = time.Second

// Config says where a server keeps its data and where it listens.
type Config struct {
	DataDir  string
	AMQPAddr string
	HTTPAddr string
	Log      *slog.Logger // nil discards
	// OwnsProcess lets the server tune the Go runtime and its threads for itself.
	OwnsProcess bool

	// Seams for tests. Their zero values mean the real thing.
	FS      vfs.FS
	Journal func(local store.Journal) store.Journal
	Broker  broker.Options
}

// Server is a running DueMQ.
type Server struct {
	store        *store.Store
	broker       *broker.Broker
	amqpListener net.Listener
	httpListener net.Listener
	amqp         *amqp.Server
	http         *http.Server
	httpDone     chan struct{}
	close        func() error
}

// Start opens the store and begins to serve. An error says in one line what to do about it.
func Start(c Config) (_ *Server, err error) {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Broker.Log = c.Log
	s := &Server{httpDone: make(chan struct{})}
	s.close = sync.OnceValue(s.stop)
	var undo []func() error
	defer func() {
		for i := 0; err != nil && i < len(undo); i++ {
			_ = undo[i]() // the first error is the one to act on
		}
	}()
	if c.OwnsProcess {
		tuneRuntime()
	}
	options := store.Options{Dir: c.DataDir, FS: c.FS, Log: c.Log, Journal: c.Journal, YieldingCompactions: c.OwnsProcess}
	if s.store, err = store.Open(options); err != nil {
		return nil, err
	}
	undo = append(undo, s.store.Close)
	if s.amqpListener, err = listen("AMQP", c.AMQPAddr, "--amqp-addr"); err != nil {
		return nil, err
	}
	undo = append(undo, s.amqpListener.Close)
	if s.httpListener, err = listen("HTTP", c.HTTPAddr, "--http-addr"); err != nil {
		return nil, err
	}
	undo = append(undo, s.httpListener.Close)
	if s.broker, err = broker.Open(s.store, c.Broker); err != nil {
		return nil, err
	}
	s.amqp = amqp.Serve(s.amqpListener, s.broker, Version(), c.Log)
	s.serveHTTP(c.Log)
	return s, nil
}

func listen(protocol, address, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve %s: %w; stop what uses that address, or choose another HOST:PORT with %s", protocol, err, flag)
	}
	return listener, nil
}

func (s *Server) serveHTTP(log *slog.Logger) {
	s.http = &http.Server{
		Handler:           rest.New(s.broker, Version(), log),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() {
		defer close(s.httpDone)
		if err := s.http.Serve(s.httpListener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP listener has failed", "error", err)
		}
	}()
}

// Version is DueMQ's version, as the Go toolchain recorded it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// AMQPAddr is the address of the AMQP listener.
func (s *Server) AMQPAddr() net.Addr { return s.amqpListener.Addr() }

// HTTPAddr is the address of the HTTP listener.
func (s *Server) HTTPAddr() net.Addr { return s.httpListener.Addr() }

// Broker is the server's broker.
func (s *Server) Broker() *broker.Broker { return s.broker }

// Done is closed if the broker stops by itself, which it does when storage fails. Close then returns the cause.
func (s *Server) Done() <-chan struct{} { return s.broker.Done() }

// Close stops the server cleanly. It may be called again.
func (s *Server) Close() error { return s.close() }

func (s *Server) stop() error {
	s.broker.Drain()
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	var httpErr error
	if s.http.Shutdown(ctx) != nil {
		httpErr = s.http.Close()
	}
	<-s.httpDone
	amqpErr := s.amqp.Close(stopGrace)
	s.broker.Close()
	return errors.Join(s.store.Close(), amqpErr, httpErr)
}
