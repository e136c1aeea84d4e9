package bench

import (
	"context"
	"errors"
	"time"
)

// Driver names the AMQP client that carries the load.
type Driver string

// The drivers.
const (
	// AMQP091 is RabbitMQ's own Go client, as an application would use it.
	AMQP091 Driver = "amqp091"
	// Lean costs far less for each message, and so leaves the cores to the broker.
	Lean Driver = "lean"
)

var drivers = map[Driver]func(url string) driver{
	AMQP091: func(url string) driver { return amqp091Driver{url} },
	Lean:    func(url string) driver { return leanDriver{url} },
}

const (
	dialTimeout  = 30 * time.Second
	closeTimeout = 5 * time.Second
)

var (
	errNacked    = errors.New("the broker refused a message with basic.nack")
	errCancelled = errors.New("the broker cancelled a consumer")
)

// driver moves messages and judges nothing. Each call opens one connection,
// whose callbacks may come from any goroutine until it is closed. When ctx
// ends, calls that wait on the broker return.
type driver interface {
	// publisher reports each number of newly confirmed messages to confirmed.
	publisher(ctx context.Context, r route, confirmed func(int), fail func(error)) (publisher, error)
	// consumer hands bodies, which are valid only during the call, to deliver, and then acks them.
	consumer(ctx context.Context, s subscription, deliver func([][]byte), fail func(error)) (connection, error)
}

type connection interface {
	close()
}

type publisher interface {
	connection
	// publish sends persistent messages, and keeps no reference to them.
	publish(batch []message) error
}

type message struct {
	body    []byte
	key     int // an index into the route's keys
	delayMS int32
}

type subscription struct {
	queues   []string
	prefetch int
	ackEach  bool
}
