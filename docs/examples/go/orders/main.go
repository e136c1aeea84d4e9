// Orders expires the orders that are not paid in time.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const timeout = 15 * time.Minute

func declare(ch *amqp.Channel) error {
	if err := ch.ExchangeDeclare("orders.timers", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}); err != nil {
		return err
	}
	if _, err := ch.QueueDeclare("orders.failed", true, false, false, false, nil); err != nil {
		return err
	}
	if _, err := ch.QueueDeclare("orders.due", true, false, false, false, amqp.Table{
		"x-queue-type": "quorum",
		// A rejected message comes again after 1 second, and then after 2.
		"x-delayed-retry-type": "all",
		"x-delayed-retry-min":  1000,
		"x-delayed-retry-max":  60_000,
		"x-delivery-limit":     2,
		// What fails a third time, or finds the queue full, goes to orders.failed.
		"x-max-length":              100_000,
		"x-overflow":                "reject-publish",
		"x-dead-letter-exchange":    "",
		"x-dead-letter-routing-key": "orders.failed",
	}); err != nil {
		return err
	}
	return ch.QueueBind("orders.due", "timeout", "orders.timers", false, nil)
}

// publish returns nil once the broker has the change on disk.
func publish(ch *amqp.Channel, order string, headers amqp.Table) error {
	confirm, err := ch.PublishWithDeferredConfirm("orders.timers", "timeout", false, false, amqp.Publishing{Body: []byte(order), Headers: headers})
	if err == nil && !confirm.Wait() {
		return errors.New("the broker did not confirm")
	}
	return err
}

func place(ch *amqp.Channel, order string) error {
	// With "keep", sending this again after a lost confirm starts no second timer.
	return publish(ch, order, amqp.Table{"x-delay": timeout.Milliseconds(), "x-schedule-key": order, "x-schedule-on-conflict": "keep"})
}

func pay(ch *amqp.Channel, order string) error {
	return publish(ch, order, amqp.Table{"x-schedule-cancel": order})
}

func expire(order string) error {
	// Your work goes here. A timeout can cross a payment, or come twice, so let the database decide:
	//   UPDATE orders SET state = 'expired' WHERE id = ? AND state = 'unpaid'
	if order == "broken" {
		return errors.New("the warehouse does not answer")
	}
	fmt.Println("expired", order)
	return nil
}

func work(ch *amqp.Channel) error {
	if err := ch.Qos(10, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume("orders.due", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	fmt.Println("waiting for timeouts")
	for d := range deliveries {
		if failure := expire(string(d.Body)); failure != nil {
			fmt.Printf("failed %s: %v\n", d.Body, failure)
			err = d.Reject(true)
		} else {
			err = d.Ack(false)
		}
		if err != nil {
			return err
		}
	}
	return amqp.ErrClosed
}

func attempt(command func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(cmp.Or(os.Getenv("AMQP_URL"), "amqp://guest:guest@localhost:5672/%2F"))
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}
	if err := declare(ch); err != nil {
		return err
	}
	return command(ch)
}

// run starts a command over until the broker is there, since each is safe to repeat.
func run(command func(*amqp.Channel) error) {
	for err := attempt(command); err != nil; err = attempt(command) {
		log.Println("trying again:", err)
		time.Sleep(time.Second)
	}
}

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "place":
		run(func(ch *amqp.Channel) error { return place(ch, args[1]) })
		fmt.Println("placed", args[1])
	case len(args) == 2 && args[0] == "pay":
		run(func(ch *amqp.Channel) error { return pay(ch, args[1]) })
		fmt.Println("paid", args[1])
	case len(args) == 1 && args[0] == "work":
		run(work)
	default:
		log.Fatal("usage: orders place ORDER | pay ORDER | work")
	}
}
