package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/duemq/duemq/internal/client"
	"github.com/duemq/duemq/internal/config"
	"github.com/duemq/duemq/internal/server"
	"github.com/duemq/duemq/internal/version"
)

type serveCommand struct {
	settings
	strayVariables []string
}

func (*serveCommand) Help() string {
	return help("Each flag is also a variable, and a key of the config file such as data_dir. A flag beats a variable, which beats the file.",
		"serve --data-dir /var/lib/duemq", "serve --amqp-addr :5672 --http-addr :15672 --tls-cert cert.pem --tls-key key.pem")
}

// BeforeResolve is called by kong.
func (c *serveCommand) BeforeResolve(ctx *kong.Context) (err error) {
	c.strayVariables, err = config.Resolve(ctx)
	return err
}

// AfterApply is called by kong.
func (c *serveCommand) AfterApply() error { return c.check() }

func (c *serveCommand) Run(ctx context.Context, streams client.Streams) error {
	log := c.logger(streams.Err)
	for _, name := range c.strayVariables {
		log.Warn("ignoring a variable that is no setting", "name", name)
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	s, err := server.Start(c.server(log))
	if err != nil {
		return err
	}
	log.Info("started", "version", version.Number(), "data_dir", c.DataDir, "pid", os.Getpid())
	announce(streams.Out, s)
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // does nothing outside systemd
	for running := true; running; {
		select {
		case <-hangups:
			s.Reload()
		case <-ctx.Done():
			running = false
		case <-s.Done():
			running = false
		}
	}
	log.Info("stopping")
	if err := s.Close(); err != nil {
		log.Error("stopped by a failure", "error", err)
		return err
	}
	log.Info("stopped")
	return nil
}

// announce prints the addresses, which tells a script that the broker is up and which ports it got.
func announce(w io.Writer, s *server.Server) {
	for _, port := range []struct {
		format  string
		address net.Addr
	}{
		{"AMQP listening on amqp://%s\n", s.AMQPAddr()},
		{"HTTP listening on http://%s\n", s.HTTPAddr()},
		{"AMQPS listening on amqps://%s\n", s.AMQPSAddr()},
		{"HTTPS listening on https://%s\n", s.HTTPSAddr()},
		{"Profiles at http://%s/debug/pprof/\n", s.PprofAddr()},
	} {
		if port.address != nil {
			_, _ = fmt.Fprintf(w, port.format, port.address) // a broker serves whether or not anybody reads this
		}
	}
}
