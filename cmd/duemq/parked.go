package main

import (
	"context"

	"github.com/duemq/duemq/internal/client"
)

type parkedCommand struct {
	List    parkedList    `cmd:"" default:"withargs" help:"List parked messages with their reasons. This is the default."`
	Replay  parkedReplay  `cmd:"" help:"Offer parked messages again to where they were refused."`
	Discard parkedDiscard `cmd:"" help:"Drop parked messages."`
}

func (parkedCommand) Help() string {
	return help("A message is parked when it falls due and no queue takes it.", "parked", "parked replay --all")
}

type parkedFilter struct {
	exchangeFilter
	Reason *string `group:"Filters" placeholder:"REASON" help:"Only those parked for this reason, as the list shows it."`
}

func (f parkedFilter) filter() client.Filter {
	return client.Filter{Exchange: f.Exchange, Reason: f.Reason}
}

type parkedList struct {
	limitFlag
	parkedFilter
	brokerFlags
}

func (parkedList) Help() string { return help("", "parked list --exchange amq.topic") }

func (c *parkedList) Run(ctx context.Context, broker *client.Client) error {
	return broker.ListParked(ctx, c.filter(), c.Limit)
}

type parkedSelection struct {
	IDs []string `arg:"" name:"id" optional:"" help:"Parked messages, as the list shows them."`
	parkedFilter
	All bool `group:"Filters" help:"Every parked message of the vhost."`
	brokerFlags
}

type parkedReplay struct{ parkedSelection }

func (parkedReplay) Help() string {
	return help("A message that is refused again stays parked, and the exit status is then 1.",
		"parked replay --all", "parked replay 01KDZ3V5W80000400000000001")
}

func (c *parkedReplay) Run(ctx context.Context, broker *client.Client) error {
	return broker.Replay(ctx, c.IDs, c.filter(), c.All)
}

type parkedDiscard struct{ parkedSelection }

func (parkedDiscard) Help() string { return help("", "parked discard --exchange amq.topic") }

func (c *parkedDiscard) Run(ctx context.Context, broker *client.Client) error {
	return broker.Discard(ctx, c.IDs, c.filter(), c.All)
}
