package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/duemq/duemq/internal/bridge/remote"
	"github.com/duemq/duemq/internal/broker"
	"github.com/duemq/duemq/internal/message"
	"github.com/duemq/duemq/internal/wire"
	"github.com/duemq/duemq/scheduler"
)

// One batch is stored while the next arrives, so a batch is at most half of the prefetch.
const (
	prefetch      = 4096
	batchMessages = prefetch / 2
	batchBytes    = 4 << 20
)

const headerProperties = "x-bridge-properties"

var (
	// ownHeaders are left from an earlier crossing if a consumer has published its delivery again, as a new message.
	ownHeaders = []string{broker.HeaderBridgeID, broker.HeaderBridgeRefusals, broker.HeaderBridgeError, broker.HeaderBridgeRounds}
	// redeliveryHeaders are what a quorum queue adds to a redelivery. They tell of the bridge, not of the message.
	redeliveryHeaders = []string{"x-delivery-count", "x-acquired-count"}
)

// consume moves messages from the remote queue to the disk here.
func (r *runner) consume(ctx context.Context, conn *remote.Conn, _ remote.Address) error {
	ch, err := conn.Channel()
	if err != nil {
		return conn.Explain(err)
	}
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return conn.Explain(err)
	}
	deliveries, err := ch.Consume(r.link.Queue, "duemq-bridge-"+r.link.Name, false, false, false, false, nil)
	if err != nil {
		return conn.Explain(err)
	}
	r.link.Report(broker.Consuming, broker.BridgeRunning, nil)

	batches := make(chan batch)
	ctx, stopGathering := context.WithCancel(ctx)
	var gathering sync.WaitGroup
	gathering.Go(func() { r.gather(ctx, conn, deliveries, batches) })
	defer func() {
		stopGathering()
		gathering.Wait()
		conn.StopConsuming(ch)
	}()
	for began := time.Now(); ; began = keepGap(began) {
		select {
		case <-r.stopping:
			return nil
		case b, ok := <-batches:
			if !ok {
				return whyEnded(conn, closed)
			}
			if ch.IsClosed() {
				return whyClosed(conn, closed) // the batch could not be acked, and would be stored twice
			}
			if err := r.link.Accept(ctx, b.messages); err != nil {
				return err
			}
			if ch.Ack(b.lastTag, true) != nil {
				return whyClosed(conn, closed)
			}
		}
	}
}

// whyEnded explains the end of the deliveries. A close is announced before it ends them.
func whyEnded(conn *remote.Conn, closed chan *amqp.Error) error {
	if len(closed) == 0 {
		return errors.New("the remote cancelled the consumer: its queue was deleted, or its node is down")
	}
	return whyClosed(conn, closed)
}

// whyClosed waits for the close of a channel that has failed.
func whyClosed(conn *remote.Conn, closed <-chan *amqp.Error) error {
	if exception := <-closed; exception != nil {
		return conn.Explain(exception)
	}
	return conn.Explain(amqp.ErrClosed)
}

type batch struct {
	messages []broker.Incoming
	bytes    int
	lastTag  uint64
}

// gather offers a batch as soon as it has a message, and adds to it for as long as the last one is being stored.
func (r *runner) gather(ctx context.Context, conn *remote.Conn, deliveries <-chan amqp.Delivery, batches chan<- batch) {
	defer close(batches)
	for b := (batch{}); ; {
		in, out := deliveries, batches
		if len(b.messages) == 0 {
			out = nil
		} else if len(b.messages) >= batchMessages || b.bytes >= batchBytes {
			in = nil
		}
		select {
		case d, ok := <-in:
			if !ok {
				return // the remote delivers the batch again
			}
			incoming := admit(&d, conn.TakeProperties(), r.link.Exchange)
			b = batch{append(b.messages, incoming), b.bytes + incoming.Message.Size(), d.DeliveryTag}
		case out <- b:
			b = batch{messages: make([]broker.Incoming, 0, len(b.messages))}
		case <-ctx.Done():
			return
		}
	}
}

// admit readies a delivery for the broker. What the remote has let through, such as a user-id or a large body, is not
// judged again.
func admit(d *amqp.Delivery, properties wire.Properties, target string) broker.Incoming {
	in := broker.Incoming{Message: message.Message{RoutingKey: []byte(d.RoutingKey), Properties: properties, Body: d.Body, BodySize: len(d.Body)}}
	var fields wire.Fields
	err := properties.Parse(&fields)
	sent := fields.Headers
	if err == nil {
		fields.Headers, err = sent.Normalize()
	}
	if err != nil {
		in.Message.Properties = nil
		in.Message.SetHeader(headerProperties, wire.Bytes(properties))
		in.Fault = broker.Fault{Reason: scheduler.BadProperties, Detail: err.Error()}
		return in
	}
	if _, crossed := sent.Get(broker.HeaderBridgeID); crossed {
		header, _ := sent.Get(broker.HeaderBridgeRounds)
		rounds, _ := header.Int()
		in.Rounds = int32(min(max(rounds, 0), broker.MaxBridgeRounds)) + 1
		if d.Exchange == target {
			in.Fault = broker.Fault{Reason: scheduler.BridgeLoop, Detail: fmt.Sprintf("the remote exchange '%s' leads back to the bridge's own queue", target)}
		}
	}
	if fields.Headers = fields.Headers.Without(ownHeaders...); d.Redelivered {
		fields.Headers = fields.Headers.Without(redeliveryHeaders...)
	}
	if string(fields.Headers) != string(sent) {
		in.Message.Properties = fields.Append(nil)
	}
	return in
}
