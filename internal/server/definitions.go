package server

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/catalog"
	"github.com/duemq/duemq/internal/definitions"
)

// readDefinitions runs before the data folder is touched, so that a file with a slip in it changes nothing.
func readDefinitions(path string) (*catalog.Definitions, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read --definitions: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, definitions.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read --definitions: %w", err)
	}
	all, err := definitions.Parse(data, "")
	if err != nil {
		return nil, fmt.Errorf("cannot import %s: %w", path, err)
	}
	return &all, nil
}

// importDefinitions imports the file into the first broker of the process that takes it.
func (c Config) importDefinitions(b *broker.Broker) error {
	all := c.process.unimported.Load()
	if all == nil {
		return nil
	}
	if err := b.ImportAtStart(context.Background(), *all); err != nil {
		return fmt.Errorf("cannot import %s: %w", c.Definitions, err)
	}
	c.process.unimported.Store(nil)
	return b.ReplacePublicGuest(context.Background(), c.Broker.Accounts) // nearly every export brings one
}
