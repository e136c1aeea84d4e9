// First sends a message with a delay, and waits for it.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	conn, err := amqp.Dial(cmp.Or(os.Getenv("AMQP_URL"), "amqp://guest:guest@localhost:5672/%2F"))
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}); err != nil {
		return err
	}
	if _, err := ch.QueueDeclare("greetings", true, false, false, false, nil); err != nil {
		return err
	}
	if err := ch.QueueBind("greetings", "greet", "later", false, nil); err != nil {
		return err
	}

	if err := ch.Confirm(false); err != nil {
		return err
	}
	confirm, err := ch.PublishWithDeferredConfirm("later", "greet", false, false,
		amqp.Publishing{Body: []byte("hello"), Headers: amqp.Table{"x-delay": 2000}})
	if err != nil {
		return err
	}
	if !confirm.Wait() { // true means that the message is on disk
		return errors.New("the broker did not confirm the message")
	}
	fmt.Println("sent, due in 2 seconds")

	deliveries, err := ch.Consume("greetings", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	d, ok := <-deliveries
	if !ok {
		return amqp.ErrClosed
	}
	fmt.Println("received", string(d.Body))
	return d.Ack(false)
}
