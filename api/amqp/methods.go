package amqp

import (
	"math"

	"github.com/duemq/duemq/exchange"
	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/refusal"
	"github.com/duemq/duemq/internal/wire"
	"github.com/duemq/duemq/queue"
)

func count(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }

// serve maps a method to the broker's operation. It runs on the broker's loop.
func serve(ch *broker.Channel, method wire.Method) (reply wire.Method, noWait bool, err error) {
	switch m := method.(type) {
	case *wire.ExchangeDeclare:
		spec := exchange.Spec{Name: m.Exchange, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Args: m.Arguments}
		return &wire.ExchangeDeclareOk{}, m.NoWait, ch.DeclareExchange(spec, m.Passive)
	case *wire.ExchangeDelete:
		return &wire.ExchangeDeleteOk{}, m.NoWait, ch.DeleteExchange(m.Exchange, m.IfUnused)
	case *wire.ExchangeBind:
		return &wire.ExchangeBindOk{}, m.NoWait, ch.Bind(binding(m.Source, m.Destination, true, m.RoutingKey, m.Arguments))
	case *wire.ExchangeUnbind:
		return &wire.ExchangeUnbindOk{}, m.NoWait, ch.Unbind(binding(m.Source, m.Destination, true, m.RoutingKey, m.Arguments))

	case *wire.QueueDeclare:
		spec := queue.Spec{Name: m.Queue, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Args: m.Arguments}
		info, err := ch.DeclareQueue(spec, m.Passive)
		return &wire.QueueDeclareOk{Queue: info.Name, MessageCount: count(info.Ready), ConsumerCount: uint32(info.Consumers)}, m.NoWait, err
	case *wire.QueueBind:
		return &wire.QueueBindOk{}, m.NoWait, ch.Bind(binding(m.Exchange, m.Queue, false, m.RoutingKey, m.Arguments))
	case *wire.QueueUnbind:
		return &wire.QueueUnbindOk{}, false, ch.Unbind(binding(m.Exchange, m.Queue, false, m.RoutingKey, m.Arguments))
	case *wire.QueuePurge:
		purged, err := ch.PurgeQueue(m.Queue)
		return &wire.QueuePurgeOk{MessageCount: count(purged)}, m.NoWait, err
	case *wire.QueueDelete:
		deleted, err := ch.DeleteQueue(m.Queue, m.IfUnused, m.IfEmpty)
		return &wire.QueueDeleteOk{MessageCount: count(deleted)}, m.NoWait, err

	case *wire.ConfirmSelect:
		return &wire.ConfirmSelectOk{}, m.NoWait, ch.Confirm()
	case *wire.TxSelect:
		return &wire.TxSelectOk{}, false, ch.Transact()
	case *wire.TxCommit:
		return &wire.TxCommitOk{}, false, ch.Commit()
	case *wire.TxRollback:
		return &wire.TxRollbackOk{}, false, ch.Rollback()

	case *wire.ChannelFlow:
		return &wire.ChannelFlowOk{Active: true}, false, unless(m.Active, "active=false")
	case *wire.AccessRequest:
		return &wire.AccessRequestOk{Ticket: 1}, false, nil
	default:
		return serveBasic(ch, method)
	}
}

func serveBasic(ch *broker.Channel, method wire.Method) (reply wire.Method, noWait bool, err error) {
	switch m := method.(type) {
	case *wire.BasicQos:
		ch.Qos(int(m.PrefetchCount), m.Global) // the size is ignored
		return &wire.BasicQosOk{}, false, nil
	case *wire.BasicConsume:
		tag, err := ch.Consume(m.Queue, queue.Subscription{Tag: m.ConsumerTag, AutoAck: m.NoAck, Exclusive: m.Exclusive}, m.Arguments)
		return &wire.BasicConsumeOk{ConsumerTag: tag}, m.NoWait, err
	case *wire.BasicCancel:
		ch.Cancel(m.ConsumerTag)
		return &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, m.NoWait, nil
	case *wire.BasicCancelOk:
		return nil, true, nil // some clients answer the broker's cancel, although it asks for no answer
	case *wire.BasicGet:
		return nil, true, ch.Get(m.Queue, m.NoAck, &wire.BasicGetEmpty{})
	case *wire.BasicRecover:
		return &wire.BasicRecoverOk{}, false, recoverAll(ch, m.Requeue)
	case *wire.BasicRecoverAsync:
		return nil, true, recoverAll(ch, m.Requeue)
	default:
		return nil, false, violate(wire.CommandInvalid, m.ID(), "unimplemented method")
	}
}

func binding(source, destination string, toExchange bool, key string, args wire.Table) exchange.Binding {
	return exchange.Binding{Source: source, Destination: destination, ToExchange: toExchange, Key: key, Args: args}
}

func recoverAll(ch *broker.Channel, requeue bool) error {
	if requeue {
		ch.Recover()
	}
	return unless(requeue, "requeue=false")
}

// unless refuses the part of the protocol that RabbitMQ leaves out too.
func unless(supported bool, what string) error {
	if supported {
		return nil
	}
	return refusal.New(refusal.NotImplemented, "%s", what)
}
