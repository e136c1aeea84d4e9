package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/duemq/duemq/internal/server"
)

type serveCommand struct {
	DataDir  string `default:"./duemq-data" env:"DUEMQ_DATA_DIR" placeholder:"FOLDER" help:"Where messages and topology are kept. The default is ${default}."`
	AMQPAddr string `name:"amqp-addr" default:"127.0.0.1:5672" env:"DUEMQ_AMQP_ADDR" placeholder:"HOST:PORT" help:"Where to serve AMQP 0-9-1. The default is ${default}."`
	HTTPAddr string `name:"http-addr" default:"127.0.0.1:15672" env:"DUEMQ_HTTP_ADDR" placeholder:"HOST:PORT" help:"Where to serve HTTP. The default is ${default}."`
}

func (*serveCommand) Help() string {
	return "Example:\n\n  duemq serve --data-dir /var/lib/duemq"
}

func (c *serveCommand) Run(ctx context.Context) error {
	s, err := server.Start(server.Config{
		DataDir: c.DataDir, AMQPAddr: c.AMQPAddr, HTTPAddr: c.HTTPAddr, OwnsProcess: true,
		Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	})
	if err != nil {
		return err
	}
	fmt.Printf("AMQP listening on amqp://%s\nHTTP listening on http://%s\n", s.AMQPAddr(), s.HTTPAddr())
	select {
	case <-ctx.Done():
	case <-s.Done():
	}
	return s.Close()
}
